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

void bind_spread(nb::module_& module, const char* name,
                 Tensor (*spread)(const Tensor&, const Axes&, bool, double)) {
  module.def(
      name,
      [spread](const Tensor& a, const std::optional<Shape>& axes, bool keepdims,
               double correction) {
        return spread(a, axes ? Axes(*axes) : Axes(), keepdims, correction);
      },
      ReleaseGil());
}

void bind_sort(nb::module_& module, const char* name,
               Tensor (*sort)(const Tensor&, int, SortOrder)) {
  module.def(
      name,
      [sort](const Tensor& a, int axis, bool descending) {
        return sort(a, axis, descending ? SortOrder::descending : SortOrder::ascending);
      },
      ReleaseGil());
}

Tensor search_from_python(const Tensor& sorted, nb::handle values, bool right) {
  const HugeInt huge = is_floating(sorted.dtype()) ? HugeInt::to_float : HugeInt::to_infinity;
  const HeldOperand sought(values, sorted.device(), huge);
  const nb::gil_scoped_release released;
  return searchsorted(sorted, sought, right ? SearchSide::right : SearchSide::left);
}

Shape common_shape(const Shape& a, const Shape& b) { return broadcast_shapes({a, b}); }

std::vector<Tensor> grids(const std::vector<Tensor>& vectors, bool xy) {
  return meshgrid(vectors, xy ? MeshIndexing::xy : MeshIndexing::ij);
}

std::vector<Tensor> unique_parts(const Tensor& a, std::optional<int> axis, bool equal_nan) {
  const UniqueResult result = unique_all(a, axis, equal_nan);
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
      .def("broadcast_shapes", common_shape)
      .def("broadcast_arrays", broadcast_arrays)
      .def("unstack", unstack)
      .def("meshgrid", grids, ReleaseGil())
      .def("roll", nb::overload_cast<const Tensor&, const Shape&, const Shape&>(roll), ReleaseGil())
      .def("tile", tile, ReleaseGil())
      .def("repeat", nb::overload_cast<const Tensor&, const Tensor&, std::optional<int>>(repeat),
           ReleaseGil())
      .def("take", take, ReleaseGil())
      .def("take_along_axis", take_along_axis, ReleaseGil())
      .def("nonzero", nonzero, ReleaseGil())
      .def("argmin", argmin, ReleaseGil())
      .def("argmax", argmax, ReleaseGil())
      .def("cumsum", cumsum, ReleaseGil())
      .def("cumulative_sum", cumulative_sum, ReleaseGil())
      .def("cumulative_prod", cumulative_prod, ReleaseGil())
      .def("diff", diff, ReleaseGil())
      .def("searchsorted", search_from_python)
      .def("isin", isin, ReleaseGil())
      .def("unique", nb::overload_cast<const Tensor&, std::optional<int>, bool>(unique),
           ReleaseGil())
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
  bind_reduction(module, "count_nonzero", count_nonzero);
  bind_spread(module, "var", var);
  bind_spread(module, "std", stddev);
  bind_sort(module, "sort", sort);
  bind_sort(module, "argsort", argsort);
}

const Submodule tensor_ops("tensor_ops", bind);

}  // namespace
}  // namespace pumice::python
