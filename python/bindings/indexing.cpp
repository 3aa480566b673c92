// Tensor's subscripts.

#include <vector>

#include <pumice/ops/indexing.hpp>

#include "operands.hpp"

namespace pumice::python {
namespace {

std::int64_t position_from_python(nb::handle object, PyObject* overflow_error) {
  const Py_ssize_t position = PyNumber_AsSsize_t(object.ptr(), overflow_error);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

std::optional<std::int64_t> bound_from_python(nb::handle slice, const char* name) {
  const nb::object bound = slice.attr(name);
  if (bound.is_none()) return std::nullopt;
  return position_from_python(bound, nullptr);
}

Index index_from_python(nb::handle object) {
  if (PyLong_CheckExact(object.ptr())) return position_from_python(object, PyExc_IndexError);
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  if (PySlice_Check(object.ptr())) {
    return Slice{bound_from_python(object, "start"), bound_from_python(object, "stop"),
                 bound_from_python(object, "step").value_or(1)};
  }
  if (object.is_none()) return NewAxis{};
  if (object.is(Py_Ellipsis)) return Ellipsis{};
  const nb::object converted = nb::module_::import_("pumice._arrays").attr("as_index")(object);
  return index_from_python(converted);
}

std::vector<Index> indices_from_python(nb::handle key) {
  std::vector<Index> indices;
  if (!PyTuple_Check(key.ptr())) {
    indices.push_back(index_from_python(key));
    return indices;
  }
  for (const nb::handle index : key) indices.push_back(index_from_python(index));
  return indices;
}

Tensor get_item(const Tensor& a, nb::handle key) {
  const std::vector<Index> indices = indices_from_python(key);
  bool is_view = true;
  for (const Index& index : indices) is_view = is_view && !std::holds_alternative<Tensor>(index);
  const ReleaseGilUnless gil(is_view);
  return at(a, indices);
}

void set_item(const Tensor& a, nb::handle key, nb::handle value) {
  const std::vector<Index> indices = indices_from_python(key);
  // A list's numbers go straight to the tensor's dtype, so that one out of range is noticed.
  const bool is_list = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
  const nb::object given =
      is_list ? nb::module_::import_("pumice._arrays").attr("asarray")(value, a.dtype())
              : nb::borrow(value);
  const HeldOperand operand(given, Device(), huge_int_for(a.dtype()));
  const nb::gil_scoped_release released;
  assign_at(a, indices, operand);
}

void bind(nb::module_& /*module*/) {
  nb::borrow<nb::class_<Tensor>>(nb::type<Tensor>())
      .def("__getitem__", get_item, nb::arg().none())
      .def("__setitem__", set_item, nb::arg().none(), nb::arg(),
           nb::sig("def __setitem__(self, arg0: object, arg1: TensorLike) -> None"));
}

const Submodule indexing("indexing", bind);

}  // namespace
}  // namespace pumice::python
