// pumice._core.neighbors: what pumice.ops is made of. An absent tensor is an empty one.

#include <nanobind/stl/tuple.h>

#include <pumice/sparse/neighbors.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

using namespace sparse;

template <class Weighting, auto Fill>
Tensor filled(const Tensor& features, const Neighbors& neighbors, std::int64_t taps,
              std::int64_t begin, std::int64_t end, const Weighting& weighting) {
  // Any bad size gives an empty tensor here, so that the op itself can name it.
  const bool fits = features.ndim() == 2 && taps > 0 && taps < 1 << 16 && begin >= 0 &&
                    begin <= end && end < neighbors.row_splits.size();
  Tensor columns = empty(fits ? Shape{end - begin, taps * features.shape(1)} : Shape{0},
                         features.dtype(), features.device());
  Fill(columns, features, neighbors, taps, begin, end, weighting, current_stream(features.device()),
       {});
  return columns;
}

std::tuple<Tensor, Tensor, Tensor> invert(std::int64_t points, const Tensor& index,
                                          const Tensor& row_splits, const Tensor& attributes) {
  const InvertedNeighbors inverted = invert_neighbors_list(points, index, row_splits, attributes);
  return {inverted.index, inverted.row_splits, inverted.attributes};
}

void bind(nb::module_& module) {
  nb::enum_<ListMethod>(module, "Method")
      .value("fused", ListMethod::fused)
      .value("im2col", ListMethod::im2col);
  nb::class_<Neighbors>(module, "Neighbors").def(nb::init<Tensor, Tensor, Tensor, Tensor>());
  nb::class_<Gathering>(module, "Gathering").def(nb::init<Tensor, bool>());
  nb::class_<Scattering>(module, "Scattering").def(nb::init<Tensor, bool, Tensor, Tensor>());
  nb::class_<ListOptions>(module, "Options").def(nb::init<ListMethod, std::int64_t, bool>());

  module.def("conv", sparse_conv, ReleaseGil());
  module.def("conv", sparse_conv_transpose, ReleaseGil());
  module.def("filter_gradient", sparse_conv_backprop_filter, ReleaseGil());
  module.def("filter_gradient", sparse_conv_transpose_backprop_filter, ReleaseGil());
  module.def("feature_gradient", sparse_conv_backprop_features, ReleaseGil());
  module.def("feature_gradient", sparse_conv_transpose_backprop_features, ReleaseGil());
  module.def("columns", filled<Gathering, fill_column>, ReleaseGil());
  module.def("columns", filled<Scattering, fill_column_transpose>, ReleaseGil());
  module.def("invert", invert, ReleaseGil());
}

const Submodule submodule("neighbors", bind);

}  // namespace
}  // namespace pumice::python
