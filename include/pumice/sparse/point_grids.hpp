#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <pumice/tensor.hpp>

// Ops that group points by voxel. Positions are float32 or float64 [points, dims], and voxels are
// found in that dtype. A point that is not finite is left out. Voxels are sorted by batch, and then
// by their axes from the last to the first. Row splits are integers [batches + 1] on any device.
// Each op waits for the device.
namespace pumice::sparse {

struct RaggedVoxelOptions {
  /// Without them, there is one batch.
  std::optional<Tensor> row_splits{};
  /// Each voxel keeps its first points, and each batch its first voxels.
  std::optional<std::int64_t> max_points_per_voxel{};
  std::optional<std::int64_t> max_voxels{};
};

struct RaggedVoxels {
  /// int32 [voxels, dims], counted from the range's low corner.
  Tensor coordinates;
  /// int64: the points of each voxel in turn, and where each voxel's start.
  Tensor point_indices;
  Tensor point_row_splits;
  /// int64 [batches + 1]: where each batch's voxels start.
  Tensor batch_splits;
};

/// Lists the points of each voxel, in 1 to 8 dimensions. Those outside the range, which includes
/// both ends, are left out. Each of the three lists has one number, or one for each axis.
PUMICE_API RaggedVoxels voxelize_ragged(const Tensor& points, const std::vector<double>& voxel_size,
                                        const std::vector<double>& range_min,
                                        const std::vector<double>& range_max,
                                        const RaggedVoxelOptions& options = {});

/// The nearest neighbour is the first of the points that are nearest to the voxel's centre.
enum class PositionPooling : std::uint8_t { average, nearest_neighbor, center };
enum class FeaturePooling : std::uint8_t { average, nearest_neighbor, max };

struct PooledPoints {
  Tensor positions;
  Tensor features;
};

/// One point for each voxel of a grid with a corner at the origin, in 1 to 4 dimensions. `features`
/// is [points, ...], in floats, int32 or int64.
PUMICE_API PooledPoints voxel_pooling(const Tensor& positions, const Tensor& features,
                                      double voxel_size,
                                      PositionPooling position_pooling = PositionPooling::average,
                                      FeaturePooling feature_pooling = FeaturePooling::average);
/// The gradient of the features, given that of the pooled ones.
PUMICE_API Tensor voxel_pooling_grad(const Tensor& positions, const Tensor& features,
                                     double voxel_size, const Tensor& gradient,
                                     FeaturePooling feature_pooling = FeaturePooling::average);

struct SubsampleOptions {
  std::optional<Tensor> row_splits{};
  /// [points, ...], in floats, int32 or int64.
  std::optional<Tensor> features{};
  /// Integers [points].
  std::optional<Tensor> classes{};
  /// A batch with more voxels keeps so many, evenly spaced in their order.
  std::optional<std::int64_t> max_points{};
};

struct SubsampledPoints {
  Tensor points;
  /// int64 [batches + 1].
  Tensor row_splits;
  std::optional<Tensor> features;
  std::optional<Tensor> classes;
};

/// Each voxel's mean position, mean features and commonest class, of which the lowest wins a tie.
/// It takes 1 to 4 dimensions.
PUMICE_API SubsampledPoints grid_subsample(const Tensor& points, double voxel_size,
                                           const SubsampleOptions& options = {});

}  // namespace pumice::sparse
