// The C++ signatures. The Python tests compare the results with brute force.

#include <pumice/ops/creation.hpp>
#include <pumice/sparse/box_ops.hpp>
#include <pumice/sparse/point_grids.hpp>
#include <pumice/sparse/point_sampling.hpp>
#include <pumice/sparse/segments.hpp>
#include <pumice/views.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(PointOps);

/// Four points along x.
Tensor points_on(Device device) {
  return Tensor::from_vector<float>({0, 0, 0, 5, 0, 0, 0.5, 0, 0, 2, 0, 0}, {4, 3}, device);
}

TEST_P(PointOps, ReduceSegments) {
  const Tensor x = select(points_on(device()), 1, 0);
  const Tensor splits = Tensor::from_vector<int>({0, 3, 3, 4}, {4});
  EXPECT_EQ(sparse::segment_sum(x, splits).to_vector<float>(), (std::vector<float>{5.5, 0, 2}));
  EXPECT_EQ(sparse::segment_max(x, splits).indices.to_vector<int>(), (std::vector{1, -1, 3}));
  EXPECT_TRUE(fails_with("end at 4", [&] { sparse::segment_mean(x, slice(splits, 0, 0, 2)); }));
}

TEST_P(PointOps, GroupAndSamplePoints) {
  const Tensor points = points_on(device());
  const auto voxels = sparse::voxelize_ragged(points, {1}, {0}, {9}, {.max_voxels = 2});
  EXPECT_EQ(voxels.point_indices.to_vector<int>(), (std::vector{0, 2, 3}));
  EXPECT_EQ(sparse::voxel_pooling(points, select(points, 1, 0), 1).features.to_vector<float>(),
            (std::vector<float>{0.25, 2, 5}));
  EXPECT_EQ(sparse::grid_subsample(points, 4).row_splits.to_vector<int>(), (std::vector{0, 2}));
  EXPECT_EQ(sparse::furthest_point_sampling(reshape(points, {1, 4, 3}), 3).to_vector<int>(),
            (std::vector{0, 1, 3}));
}

TEST_P(PointOps, SuppressBoxes) {
  const Tensor boxes = Tensor::from_vector<float>({0, 0, 2, 2, 0, 0, 0, 2, 1, 0}, {2, 5}, device());
  const Tensor scores = arange(0, 2, 1, DType::float32, device());
  EXPECT_EQ(sparse::nms(boxes, scores, 0.4).to_vector<int>(), (std::vector{1}));
  EXPECT_EQ(sparse::nms(boxes, scores, 0.6).to_vector<int>(), (std::vector{1, 0}));
}

}  // namespace
}  // namespace pumice::testing
