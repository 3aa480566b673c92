#pragma once

// How a model's file says that points become voxels. docs/model-format.md is the specification.

#include <string>
#include <vector>

#include <pumice/sparse/voxelizer.hpp>

#include "model/features.hpp"

namespace pumice::detail {

struct Recipe {
  /// Its sizes are empty if the model takes only voxelized input.
  VoxelRecipe voxels;
  /// The steps on the points' positions, and those on the voxels' feature "position".
  std::vector<PositionStep> before;
  std::vector<PositionStep> after;

  /// In the order of the coordinates' columns. Empty unless it is the same for every cloud.
  std::vector<int> fixed_extent() const;
  /// Whether every point's voxel depends on the cloud's bounds.
  bool follows_bounds() const;
  /// Why the voxels of a part of a cloud cannot be made alone. Empty if they can.
  std::string whole_cloud_reason() const;
};

/// Takes an object with the values of the metadata's keys "voxel_size", "axes" and "recipe".
Recipe parse_recipe(const Json& json, const InputFeatures& features);

}  // namespace pumice::detail
