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

Tensor full_from_python(const Shape& shape, nb::handle value, DType dtype, Device device) {
  const Scalar scalar = scalar_from_python(value, huge_int_for(dtype));
  const nb::gil_scoped_release released;
  return full(shape, scalar, dtype, device);
}

Tensor arange_from_python(nb::handle start, nb::handle stop, nb::handle step,
                          std::optional<DType> dtype, Device device) {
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
      nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil());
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
      .def("full", full_from_python)
      .def("eye", eye, ReleaseGil())
      .def("arange", arange_from_python, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg())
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
      .def("argmin", argmin, nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil())
      .def("argmax", argmax, nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil())
      .def("cumsum", cumsum, nb::arg(), nb::arg().none(), ReleaseGil())
      .def("sort", sort, ReleaseGil())
      .def("argsort", argsort, ReleaseGil())
      .def("unique", unique, nb::arg(), nb::arg().none(), ReleaseGil())
      .def("unique_all", unique_parts, nb::arg(), nb::arg().none(), ReleaseGil())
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
