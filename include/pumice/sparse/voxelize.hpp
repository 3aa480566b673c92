#pragma once

#include <optional>

#include <pumice/sparse/coordinates.hpp>
#include <pumice/tensor.hpp>

namespace pumice::sparse {

struct Voxels {
  /// Unbounded, sorted by batch and then coordinates.
  Coordinates coordinates;
  /// float32 [voxels, channels]: the mean over each voxel's points.
  Tensor features;
  /// int32 [points]: each point's row, or -1 if its position is not finite.
  Tensor point_rows;
};

struct VoxelizeOptions {
  /// Integers [points], from 0. Without it, every point is in batch 0.
  std::optional<Tensor> batch{};
  /// Puts `dims` more channels before the features: the mean offset from the voxel's centre, in
  /// voxels, from -0.5 to 0.5.
  bool prepend_offsets = false;
};

/// Groups points by their cell, `floor(position / voxel_size)` in float64, which must fit in int32.
/// `positions` is float32 or float64 [points, dims], and `features` is [points, channels], where
/// there may be no channel. Needs a device with float64. Waits twice.
PUMICE_API Voxels voxelize(const Tensor& positions, const Tensor& features, double voxel_size,
                           const VoxelizeOptions& options = {});

/// Row `point_rows[i]` of `values` ([voxels, channels] or [voxels]) for each point. A point without
/// a row gets NaN, or -1 in an integer dtype.
PUMICE_API Tensor devoxelize(const Tensor& values, const Tensor& point_rows);

}  // namespace pumice::sparse
