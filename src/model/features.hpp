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

/// The points that take no part in a run, by reason.
struct LeftOut {
  std::int64_t not_finite = 0;
  std::int64_t withheld = 0;
  std::int64_t noise = 0;
};

/// On the host.
struct PointInputs {
  /// [points, 3], in metres. The x of a point that is left out is NaN, so it is in no voxel.
  Tensor positions;
  /// float32 [points, point channels].
  Tensor features;
  LeftOut left_out{};
};

/// `dtype` is that of the network's activations, which must be able to hold the features. `units`
/// is as in `RunOptions`. Messages number the points from `first_point`.
PointInputs read_points(const InputFeatures& features, const PointCloud& cloud, DType dtype,
                        std::string_view units, std::int64_t first_point = 0);

/// Views an array's columns as x, y, z and the required fields.
PointCloud name_columns(const InputFeatures& features, const Tensor& points);

/// How a model that takes points makes its voxels from `PointInputs`.
VoxelRecipe voxel_recipe(const ModelFile& file);

}  // namespace pumice::detail
