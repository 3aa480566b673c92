#pragma once

// Cuts a region into tiles, judging by a sample of its voxels.

#include <vector>

#include "survey/point_spill.hpp"

namespace pumice::detail {

inline std::uint64_t hash_of(const Voxel& voxel) {
  std::uint64_t hash = 0;
  for (const std::int32_t value : voxel) {
    hash = (hash + static_cast<std::uint32_t>(value) + 1) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
    hash ^= hash >> 29;
  }
  return hash;
}

/// A region's extent and a sample of its voxels, from one pass over its points.
struct SampledRegion {
  /// The points in `region` are to be scored. Those in its margin are sampled too.
  SampledRegion(const PointSpill& points, const Box& region, const ReceptiveField& field);

  /// The number of voxels, to within a few per cent.
  std::int64_t voxels() const { return std::ssize(sample) * weight; }
  std::int64_t sampled_in(const Box& box) const {
    return std::ranges::count_if(sample, [&](const Voxel& voxel) { return box.contains(voxel); });
  }
  /// A box around one of the sampled voxels that holds about `count` voxels.
  Box patch(std::int64_t count) const;

  /// The least box of whole blocks that holds the points to be scored.
  Box core;
  /// Whether a neighbour's points, which get no score, lie in the region or its margin.
  bool has_neighbors = false;
  /// Distinct voxels, chosen by their hash, so that the number of points in each does not matter.
  std::vector<Voxel> sample;
  /// How many voxels each sampled one stands for.
  std::int64_t weight = 1;
};

/// Estimates the most voxels that one block of the core holds, with its margin.
std::int64_t densest_block(const SampledRegion& region, const ReceptiveField& field);

class TilePlan {
 public:
  /// Cuts a core of several blocks into two or more tiles: about the fewest that have `capacity`
  /// voxels at most, with their margins. If that would take very many, they are left larger.
  TilePlan(const SampledRegion& region, const ReceptiveField& field, std::int64_t capacity);

  const std::vector<Box>& tiles() const { return tiles_; }
  /// Calls `visit(tile)` for each tile that holds the voxel, or has it in its margin.
  template <class Visit>
  void for_each_tile(const Voxel& voxel, const Visit& visit, int index = 0) const {
    const Cut& cut = cuts_[index];
    if (cut.tile >= 0) return visit(cut.tile);
    if (lower_side_needs(voxel, cut)) for_each_tile(voxel, visit, index + 1);
    if (upper_side_needs(voxel, cut)) for_each_tile(voxel, visit, cut.upper);
  }

 private:
  /// A node of a k-d tree. Its lower child is the next node, and `upper` is the other's index.
  struct Cut {
    int axis = 0;
    /// The first voxel of the upper side.
    std::int64_t position = 0;
    int upper = 0;
    /// A leaf's tile, or -1 for an inner node.
    int tile = -1;
  };

  bool lower_side_needs(const Voxel& voxel, const Cut& cut) const {
    return voxel[cut.axis] < cut.position + field_.above[cut.axis];
  }
  bool upper_side_needs(const Voxel& voxel, const Cut& cut) const {
    return voxel[cut.axis] >= cut.position - field_.below[cut.axis];
  }
  Cut choose_cut(const std::vector<Voxel>& sample, const Box& core, int parts) const;
  /// Returns the size of the largest tile's sample.
  std::int64_t divide(const std::vector<Voxel>& sample, const Box& core, int parts);

  const ReceptiveField& field_;
  /// The most sampled voxels that a tile should have.
  std::int64_t capacity_;
  std::vector<Cut> cuts_;
  std::vector<Box> tiles_;
};

bool is_one_block(const Box& core, const ReceptiveField& field);

}  // namespace pumice::detail
