#pragma once

// A recipe's grid, for kernels and for host code that places single points.

#include <span>
#include <string>

#include <pumice/sparse/voxelizer.hpp>

#include "kernels/geometry/voxels.hpp"

namespace pumice::detail {

template <class Real>
VoxelGrid<Real> grid_of(const VoxelRecipe& recipe, int dims) {
  const bool is_bounded = !recipe.extent.empty();
  VoxelGrid<Real> grid{.lowest = is_bounded ? 0 : INT32_MIN,
                       .rounds_to_nearest = recipe.rounds_to_nearest};
  for (int axis = 0; axis < dims; ++axis) {
    grid.size[axis] = static_cast<Real>(recipe.size.at(recipe.size.size() > 1 ? axis : 0));
    grid.origin[axis] = recipe.origin.empty() ? 0 : static_cast<Real>(recipe.origin.at(axis));
    grid.highest[axis] = is_bounded ? recipe.extent.at(axis) - 1 : INT32_MAX;
  }
  return grid;
}

/// The message for a finite point that an unbounded grid cannot hold.
std::string out_of_range_message(const VoxelRecipe& recipe, std::int64_t point,
                                 std::span<const double> position);

}  // namespace pumice::detail
