#pragma once

// All the points within a radius of each query, in the order of their slots.

#include <pumice/kernel/atomic.hpp>

#include "core/device_code.hpp"
#include "kernels/bits.hpp"
#include "kernels/search/neighbor_heap.hpp"

namespace pumice::detail {

/// Item: a query. Counts its neighbours if `indices` is null, and else writes them.
template <class Real>
struct FindWithin {
  static constexpr int cost = 2000;
  static constexpr int tally_unit_bits = 10;
  TreeQueries<Real> search;
  /// [queries + 1]. Counting fills all but the first, and writing needs them summed.
  std::int64_t* splits;
  /// The whole units of neighbours so far. Counting ends once they are more than int32 can hold.
  std::uint32_t* tally;
  std::int32_t* indices = nullptr;
  /// May be null.
  Real* distances = nullptr;
  /// Whether distances are divided by that of a point at the radius.
  bool normalizes = false;

  struct Guide {
    const Probe<Real>& probe;

    PUMICE_HD std::uint32_t open(const TreeNode<Real>& node, int /*depth*/,
                                 std::uint32_t lanes) const {
      std::uint32_t near = 0;
      for (int lane = 0; lane < tree_width; ++lane) {
        near |= probe.to_box(node, lane) >= 0 ? 1U << lane : 0;
      }
      return lanes & near;
    }
    PUMICE_HD int take(const TreeNode<Real>& /*node*/, int /*depth*/, std::uint32_t& lanes) const {
      const int lane = count_bits(~lanes & (lanes - 1));
      lanes &= lanes - 1;
      return lane;
    }
  };

  PUMICE_HD void operator()(std::int64_t item) const {
    const Probe<Real> probe(search, item);
    Guide guide{probe};
    TreeWalk<Real> walk(search.tree, slots_to_visit(probe), guide);
    std::int64_t next = indices != nullptr ? splits[probe.query] : 0;
    for (std::int32_t leaf = walk.next(guide); leaf >= 0; leaf = walk.next(guide)) {
      const std::uint32_t lanes = walk.lanes_of_leaf(leaf);
      for (int lane = 0; lane < tree_width; ++lane) {
        const Real distance = probe.to_point(search.tree.leaf(leaf), lane);
        if (distance < 0 || (lanes >> lane & 1) == 0) continue;
        if (indices != nullptr) indices[next] = search.tree.indices[leaf * tree_width + lane];
        if (distances != nullptr) distances[next] = reported(probe, distance);
        ++next;
      }
    }
    if (indices == nullptr) set_count(probe, next);
  }

  PUMICE_HD SlotRange slots_to_visit(const Probe<Real>& probe) const {
    const bool is_over = indices == nullptr && kernel::atomic_load(tally) >> (31 - tally_unit_bits);
    return is_over ? SlotRange{} : probe.slots();
  }
  PUMICE_HD Real reported(const Probe<Real>& probe, Real distance) const {
    return normalizes && distance > 0 ? distance / probe.limit : distance;
  }
  PUMICE_HD void set_count(const Probe<Real>& probe, std::int64_t count) const {
    splits[probe.query + 1] = count;
    const auto units = static_cast<std::uint32_t>(count >> tally_unit_bits);
    if (units > 0) kernel::atomic_add(tally, units);
  }
};

/// Item: a query. Puts its nearest neighbour first.
template <class Real>
struct SortNeighbors {
  static constexpr int cost = 2000;
  const std::int64_t* splits;
  std::int32_t* indices;
  Real* distances;

  PUMICE_HD void operator()(std::int64_t query) const {
    const std::int64_t first = splits[query];
    const NeighborHeap<Real> row{distances + first, indices + first, splits[query + 1] - first};
    row.arrange();
    row.sort();
  }
};

/// Item: a query. Gives each neighbour the nearest tap of a cube round the query, x fastest.
template <class Real>
struct AssignTaps {
  static constexpr int cost = 500;
  RowArray<const Real> points;
  RowArray<const Real> queries;
  const std::int64_t* splits;
  const std::int32_t* indices;
  int window_size;
  Real voxel_size;
  std::int32_t* taps;

  PUMICE_HD void operator()(std::int64_t query) const {
    const auto last = static_cast<Real>(window_size - 1);
    for (std::int64_t edge = splits[query]; edge < splits[query + 1]; ++edge) {
      std::int32_t tap = 0;
      for (int a = 2; a >= 0; --a) {
        const Real offset = (points[indices[edge]][a] - queries[query][a]) / voxel_size;
        const Real place = lesser(greater(offset + last / 2, Real{0}), last);
        // A half goes up.
        const auto below = static_cast<std::int32_t>(place);
        tap = tap * window_size + below + (2 * (place - static_cast<Real>(below)) >= 1 ? 1 : 0);
      }
      taps[edge] = tap;
    }
  }
};

}  // namespace pumice::detail
