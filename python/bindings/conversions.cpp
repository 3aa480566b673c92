#include <array>
#include <string>

#include "binding.hpp"

namespace pumice::python {
namespace {

/// NumPy's object for each dtype, once it has been asked for. They are never released.
std::array<nb::handle, detail::dtype_count> numpy_dtypes;

std::int64_t size_from_python(nb::handle object) {
  const nb::object integer = nb::steal(PyNumber_Index(object.ptr()));
  if (!integer.is_valid()) throw nb::python_error();
  int overflow = 0;
  const std::int64_t size = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow != 0) throw Error(ErrorKind::value, "a size or an axis must fit in 64 bits");
  return size;
}

}  // namespace

Tensor as_tensor(nb::handle object, std::optional<Device> device) {
  if (!device && nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  return nb::cast<Tensor>(
      nb::module_::import_("pumice._arrays").attr("asarray")(object, "device"_a = device));
}

Device device_from_python(nb::handle object) { return nb::str(object).c_str(); }

DType dtype_from_python(nb::handle object) {
  for (int i = 0; i < detail::dtype_count; ++i) {
    if (object.is(numpy_dtypes[i])) return static_cast<DType>(i);
  }
  if (nb::isinstance<nb::str>(object)) {
    try {
      return detail::parse_dtype(nb::str(object).c_str());
    } catch (const Error&) {
      // NumPy has more spellings, such as "f4" and "<i8".
      const nb::object spellings = nb::module_::import_("numpy").attr("sctypeDict");
      const nb::object code = object.attr("lstrip")("<>=|");
      if (nb::len(code) > 2 && !nb::cast<nb::dict>(spellings).contains(code)) throw;
    }
  }
  const nb::object name = nb::module_::import_("numpy").attr("dtype")(object).attr("name");
  return detail::parse_dtype(nb::str(name).c_str());
}

nb::object dtype_to_python(DType dtype) {
  nb::handle& known = numpy_dtypes[static_cast<int>(dtype)];
  if (!known.is_valid()) {
    // Importing it teaches NumPy the name.
    if (dtype == DType::bfloat16) nb::module_::import_("ml_dtypes");
    const std::string name(dtype_name(dtype));
    known = nb::module_::import_("numpy").attr("dtype")(name.c_str()).release();
  }
  return nb::borrow(known);
}

Shape shape_from_python(nb::handle object) {
  if (PySequence_Size(object.ptr()) < 0) {
    PyErr_Clear();
    return {size_from_python(object)};
  }
  Shape shape;
  for (const nb::handle size : object) shape.push_back(size_from_python(size));
  return shape;
}

nb::object shape_to_python(const Shape& shape) {
  nb::list sizes;
  for (const std::int64_t size : shape) sizes.append(size);
  return nb::tuple(sizes);
}

}  // namespace pumice::python
