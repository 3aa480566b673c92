#pragma once

// What every binding file includes. A Device crosses as a string, a DType as a NumPy dtype and a
// Shape as a tuple. An Error becomes the built-in exception for its kind.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>

#include <pumice/error.hpp>
#include <pumice/tensor.hpp>

namespace pumice::python {

namespace nb = nanobind;
using namespace nb::literals;

/// A static one of these adds the submodule `pumice._core.<name>`, once Tensor is bound.
struct Submodule {
  Submodule(const char* name, void (*bind)(nb::module_& module)) noexcept;

  const char* name;
  void (*bind)(nb::module_& module);
  const Submodule* next;
};

/// Releases the GIL during a call whose arguments are all C++ values.
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

/// `pumice.asarray(object, device=device)`.
Tensor as_tensor(nb::handle object, std::optional<Device> device = {});

// Each of these throws an Error that says what it takes.
Device device_from_python(nb::handle object);
DType dtype_from_python(nb::handle object);
Shape shape_from_python(nb::handle object);

nb::object dtype_to_python(DType dtype);
nb::object shape_to_python(const Shape& shape);

}  // namespace pumice::python

// These casters throw, since a named cause helps more than a list of signatures. nanobind allows
// that for a function's own arguments, but not inside its optional or container casters.
namespace nanobind::detail {

template <>
struct type_caster<pumice::Device> {
  NB_TYPE_CASTER(pumice::Device, const_name("str"))
  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) {
    value = pumice::python::device_from_python(source);
    return true;
  }
  static handle from_cpp(pumice::Device device, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return str(device.name().c_str()).release();
  }
};

template <>
struct type_caster<pumice::DType> {
  NB_TYPE_CASTER(pumice::DType, io_name("numpy.typing.DTypeLike", "numpy.dtype[typing.Any]"))
  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) {
    value = pumice::python::dtype_from_python(source);
    return true;
  }
  static handle from_cpp(pumice::DType dtype, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return pumice::python::dtype_to_python(dtype).release();
  }
};

template <>
struct type_caster<pumice::Shape> {
  NB_TYPE_CASTER(pumice::Shape, io_name("int | collections.abc.Sequence[int]", "tuple[int, ...]"))
  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) {
    value = pumice::python::shape_from_python(source);
    return true;
  }
  static handle from_cpp(const pumice::Shape& shape, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    return pumice::python::shape_to_python(shape).release();
  }
};

/// Takes the place of nanobind's caster for optionals, through which nothing may be thrown.
template <class T>
struct throwing_optional_caster {
  NB_TYPE_CASTER(std::optional<T>, optional_name(make_caster<T>::Name))
  bool from_python(handle source, std::uint8_t flags, cleanup_list* cleanup) {
    if (source.is_none()) return true;
    make_caster<T> caster;
    caster.from_python(source, flags, cleanup);
    value = caster.value;
    return true;
  }
  static handle from_cpp(const Value& given, rv_policy policy, cleanup_list* cleanup) {
    return given ? make_caster<T>::from_cpp(*given, policy, cleanup) : none().release();
  }
};

template <>
struct type_caster<std::optional<pumice::Device>> : throwing_optional_caster<pumice::Device> {};
template <>
struct type_caster<std::optional<pumice::DType>> : throwing_optional_caster<pumice::DType> {};
template <>
struct type_caster<std::optional<pumice::Shape>> : throwing_optional_caster<pumice::Shape> {};

}  // namespace nanobind::detail
