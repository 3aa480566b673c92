#pragma once

// A model's input features: what its file says of them, and how they are read from a cloud.

#include <cstdint>
#include <string>
#include <vector>

#include <pumice/io/point_cloud.hpp>
#include <pumice/sparse/voxelizer.hpp>

#include "graph/json.hpp"

namespace pumice::detail {

struct ModelFile;

/// A channel that holds the mean of some value over a voxel's points.
struct PointChannel {
  /// Empty for the constant 1.
  std::string field;
  /// Whether uint8 and uint16 values are fractions of their type's range.
  bool is_normalized = false;
};

struct InputFeatures {
  /// One for each channel.
  std::vector<std::string> names;
  std::vector<std::string> required_fields;
  /// Every channel but the offsets.
  std::vector<PointChannel> point_channels;
  /// The first of the three offset channels, or -1.
  std::int64_t first_offset = -1;
};

InputFeatures parse_features(const Json& json);

/// On the host.
struct PointInputs {
  /// [points, 3]. A skipped point's x is NaN, which keeps it out of every voxel.
  Tensor positions;
  /// float32 [points, point channels].
  Tensor features;
  std::int64_t skipped = 0;
};

/// `dtype` is that of the network's activations, which must be able to hold the features. Messages
/// number the points from `first_point`.
PointInputs read_points(const InputFeatures& features, const PointCloud& cloud, DType dtype,
                        std::int64_t first_point = 0);

/// Views an array's columns as x, y, z and the required fields.
PointCloud name_columns(const InputFeatures& features, const Tensor& points);

/// How a model that takes points makes its voxels from `PointInputs`.
VoxelRecipe voxel_recipe(const ModelFile& file);

}  // namespace pumice::detail
