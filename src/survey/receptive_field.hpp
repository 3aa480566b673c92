#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "graph/graph.hpp"

namespace pumice::detail {

/// A voxel of the input's grid, with its axes in the network's order.
using Voxel = std::array<std::int32_t, 3>;
using Triple = std::array<std::int64_t, 3>;

/// The voxels from `low` to `high`, with both. Empty by default.
struct Box {
  static constexpr std::int64_t far = std::int64_t{1} << 42;
  Triple low{far, far, far};
  Triple high{-far, -far, -far};

  static Box everywhere() { return {{-far, -far, -far}, {far, far, far}}; }

  bool is_empty() const { return low[0] > high[0]; }
  bool contains(const Voxel& voxel) const {
    bool is_inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      is_inside &= voxel[axis] >= low[axis] && voxel[axis] <= high[axis];
    }
    return is_inside;
  }
  bool overlaps(const Box& other) const {
    for (int axis = 0; axis < 3; ++axis) {
      if (other.high[axis] < low[axis] || other.low[axis] > high[axis]) return false;
    }
    return true;
  }
  /// For boxes that overlap.
  Box intersection(Box other) const {
    for (int axis = 0; axis < 3; ++axis) {
      other.low[axis] = std::max(low[axis], other.low[axis]);
      other.high[axis] = std::min(high[axis], other.high[axis]);
    }
    return other;
  }
  void include(const Box& other) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], other.low[axis]);
      high[axis] = std::max(high[axis], other.high[axis]);
    }
  }
  void include(const Voxel& voxel) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min<std::int64_t>(low[axis], voxel[axis]);
      high[axis] = std::max<std::int64_t>(high[axis], voxel[axis]);
    }
  }
};

/// How far a network looks, in the input's voxels.
struct ReceptiveField {
  /// Throws, with the reason, if a score can depend on voxels at any distance.
  explicit ReceptiveField(const graph::Graph& graph);

  /// The least box of whole blocks that holds `box`.
  Box aligned(const Box& box) const;
  /// All the voxels that the scores in `box` can depend on.
  Box with_margin(const Box& box) const;

  /// The coarsest stride. A block is a box of this size, at a multiple of it.
  Triple stride{1, 1, 1};
  /// The margins around a block.
  Triple below{};
  Triple above{};
};

}  // namespace pumice::detail
