// pumice._core.points: the point ops of pumice.ops.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <pumice/sparse/box_ops.hpp>
#include <pumice/sparse/point_grids.hpp>
#include <pumice/sparse/point_sampling.hpp>
#include <pumice/sparse/segments.hpp>

#include "binding.hpp"

namespace pumice::python {
namespace {

using namespace sparse;
using OptionalTensor = std::optional<Tensor>;
using Cap = std::optional<std::int64_t>;
using Numbers = std::vector<double>;

/// `function`, with the two members of its result as a tuple.
template <class Result, class... Arguments>
auto giving_pair(Result (*function)(Arguments...)) {
  return [function](Arguments... arguments) {
    const auto [first, second] = function(arguments...);
    return std::tuple<Tensor, Tensor>{first, second};
  };
}

std::tuple<Tensor, Tensor, Tensor, Tensor> list_voxels(const Tensor& points,
                                                       const OptionalTensor& row_splits,
                                                       const Numbers& size, const Numbers& low,
                                                       const Numbers& high, Cap max_points,
                                                       Cap max_voxels) {
  const RaggedVoxels voxels =
      voxelize_ragged(points, size, low, high, {row_splits, max_points, max_voxels});
  return {voxels.coordinates, voxels.point_indices, voxels.point_row_splits, voxels.batch_splits};
}

std::tuple<Tensor, Tensor, OptionalTensor, OptionalTensor> subsample(
    const Tensor& points, double size, const OptionalTensor& row_splits,
    const OptionalTensor& features, const OptionalTensor& classes, Cap max_points) {
  const SubsampledPoints kept =
      grid_subsample(points, size, {row_splits, features, classes, max_points});
  return {kept.points, kept.row_splits, kept.features, kept.classes};
}

std::tuple<Tensor, Tensor, Tensor> trilinear(const Tensor& coordinates, const Tensor& grid) {
  const auto [values, indices, weights] = trilinear_devoxelize(coordinates, grid);
  return {values, indices, weights};
}

void bind(nb::module_& module) {
  nb::enum_<PositionPooling>(module, "PositionPooling")
      .value("average", PositionPooling::average)
      .value("nearest_neighbor", PositionPooling::nearest_neighbor)
      .value("center", PositionPooling::center);
  nb::enum_<FeaturePooling>(module, "FeaturePooling")
      .value("average", FeaturePooling::average)
      .value("nearest_neighbor", FeaturePooling::nearest_neighbor)
      .value("max", FeaturePooling::max);

  module.def("segment_sum", segment_sum, ReleaseGil());
  module.def("segment_mean", segment_mean, ReleaseGil());
  module.def("segment_max", giving_pair(segment_max), ReleaseGil());
  module.def("segment_ids", segment_ids, ReleaseGil());
  module.def("segment_max_grad", segment_max_grad, ReleaseGil());
  module.def("scatter_add", scatter_add, ReleaseGil());
  module.def("scatter_mean", scatter_mean, ReleaseGil());
  module.def("scatter_max", giving_pair(scatter_max), ReleaseGil());
  module.def("ragged_to_dense", ragged_to_dense, ReleaseGil());

  module.def("voxelize", list_voxels, "points"_a, "row_splits"_a.none(), "size"_a, "low"_a,
             "high"_a, "max_points"_a.none(), "max_voxels"_a.none(), ReleaseGil());
  module.def("voxel_pooling", giving_pair(voxel_pooling), ReleaseGil());
  module.def("voxel_pooling_grad", voxel_pooling_grad, ReleaseGil());
  module.def("grid_subsample", subsample, "points"_a, "size"_a, "row_splits"_a.none(),
             "features"_a.none(), "classes"_a.none(), "max_points"_a.none(), ReleaseGil());

  module.def("sample_batches",
             nb::overload_cast<const Tensor&, std::int64_t>(furthest_point_sampling), ReleaseGil());
  module.def("sample_ragged",
             nb::overload_cast<const Tensor&, const Tensor&, const std::vector<std::int64_t>&>(
                 furthest_point_sampling),
             ReleaseGil());
  module.def("three_interpolate", three_interpolate, ReleaseGil());
  module.def("three_interpolate_grad", three_interpolate_grad, ReleaseGil());
  module.def("trilinear_devoxelize", trilinear, ReleaseGil());
  module.def("trilinear_devoxelize_grad", trilinear_devoxelize_grad, ReleaseGil());

  module.def("iou_bev", iou_bev, ReleaseGil());
  module.def("iou_3d", iou_3d, ReleaseGil());
  module.def("nms", nms, ReleaseGil());
  module.def("roi_pool", giving_pair(roi_pool), ReleaseGil());
}

const Submodule submodule("points", bind);

}  // namespace
}  // namespace pumice::python
