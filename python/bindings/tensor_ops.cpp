// The ops as C++ has them. The package's Python modules give them NumPy's signatures.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <sstream>

#include <pumice/ops.hpp>

#include "operands.hpp"

namespace pumice::python {
namespace {

Tensor full_of_integer(const Shape& shape, int value, DType dtype, Device device) {
  return full(shape, value, dtype, device);
}

Tensor arange_from_python(Number start, Number stop, Number step, std::optional<DType> dtype,
                          Device device) {
  const Scalar first = scalar_from_python(start);
  const Scalar limit = scalar_from_python(stop);
  const Scalar stride = scalar_from_python(step);
  const nb::gil_scoped_release released;
  return arange(first, limit, stride, dtype, device);
}

void bind_reduction(nb::module_& module, const char* name,
                    Tensor (*reduce)(const Tensor&, const Axes&, bool)) {
  module.def(
      name,
      [reduce](const Tensor& a, const std::optional<Shape>& axes, bool keepdims) {
        return reduce(a, axes ? Axes(*axes) : Axes(), keepdims);
      },
      ReleaseGil());
}

std::vector<Tensor> unique_parts(const Tensor& a, std::optional<int> axis) {
  const UniqueResult result = unique_all(a, axis);
  return {result.values, result.indices, result.inverse_indices, result.counts};
}

std::string format(const Tensor& a) {
  std::ostringstream text;
  text << a;
  return text.str();
}

void bind(nb::module_& module) {
  module.def("empty", empty, ReleaseGil())
      .def("full", full_of_integer, ReleaseGil())
      .def("eye", eye, ReleaseGil())
      .def("arange", arange_from_python)
      .def("linspace", linspace, ReleaseGil())
      .def("concatenate", concatenate, ReleaseGil())
      .def("stack", stack, ReleaseGil())
      .def("triu", triu, ReleaseGil())
      .def("tril", tril, ReleaseGil())
      .def("triul", triul, ReleaseGil())
      .def("reshape", reshape, ReleaseGil())
      .def("transpose", nb::overload_cast<const Tensor&, const Shape&>(transpose))
      .def("broadcast_to", broadcast_to)
      .def("take", take, ReleaseGil())
      .def("nonzero", nonzero, ReleaseGil())
      .def("argmin", argmin, ReleaseGil())
      .def("argmax", argmax, ReleaseGil())
      .def("cumsum", cumsum, ReleaseGil())
      .def("sort", sort, ReleaseGil())
      .def("argsort", argsort, ReleaseGil())
      .def("unique", unique, ReleaseGil())
      .def("unique_all", unique_parts, ReleaseGil())
      .def("promote_types", promote_types)
      .def("format", format, ReleaseGil());
  bind_reduction(module, "sum", sum);
  bind_reduction(module, "prod", prod);
  bind_reduction(module, "mean", mean);
  bind_reduction(module, "min", min);
  bind_reduction(module, "max", max);
  bind_reduction(module, "any", any);
  bind_reduction(module, "all", all);
}

const Submodule tensor_ops("tensor_ops", bind);

}  // namespace
}  // namespace pumice::python
