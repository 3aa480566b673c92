#pragma once

// The k nearest points of each query.

#include "core/device_code.hpp"
#include "kernels/search/neighbor_heap.hpp"

namespace pumice::detail {

template <class Real>
struct NearestSearch {
  TreeQueries<Real> search;
  std::int32_t k;
  /// Takes the neighbours with the lowest indices instead, as if all their distances were 0.
  bool ranks_by_index;
  /// [queries, k], nearest first, and then -1 and infinity.
  std::int32_t* indices;
  Real* distances;
  std::int32_t* counts;
};

/// A little more than the distance from `to` within which lies all that is within `reach` of
/// `from`.
template <class Real>
PUMICE_HD Real reach_from(const Position<Real>& from, Real reach, const Position<Real>& to,
                          Norm norm) {
  Real step = 0;
  for (int a = 0; a < tree_axes; ++a) {
    const Real gap = std::fabs(to.along[a] - from.along[a]);
    step += norm == Norm::l2 ? gap * gap : gap;
  }
  constexpr Real margin = 1.0001F;
  return margin * (reach + step + (norm == Norm::l2 ? 2 * std::sqrt(reach * step) : 0));
}

/// The best `k` so far, sorted, in the last of `capacity` registers.
template <class Real, int capacity>
class BestNeighbors {
 public:
  PUMICE_HD explicit BestNeighbors(const NeighborHeap<Real>& row) : row_(row) {
    PUMICE_UNROLL
    for (int i = 0; i < capacity; ++i) {
      entries_[i] = {i < capacity - row.size ? -1 : infinity<Real>, no_point};
    }
  }
  PUMICE_HD Neighbor<Real> worst() const { return entries_[capacity - 1]; }
  PUMICE_HD void replace_worst(Neighbor<Real> neighbor) {
    bool goes_here = true;
    PUMICE_UNROLL
    for (int i = capacity - 1; i > 0; --i) {
      const bool goes_earlier = neighbor < entries_[i - 1];
      if (goes_here) entries_[i] = neighbor;
      if (goes_earlier) entries_[i] = entries_[i - 1];
      goes_here = goes_earlier;
    }
    if (goes_here) entries_[0] = neighbor;
  }
  PUMICE_HD void write_sorted() const {
    PUMICE_UNROLL
    for (int i = 0; i < capacity; ++i) {
      if (i >= capacity - row_.size) row_.set(i - (capacity - row_.size), entries_[i]);
    }
  }

 private:
  NeighborHeap<Real> row_;
  Neighbor<Real> entries_[capacity];
};

/// Any number of them, as a heap in their row of the results.
template <class Real>
class BestNeighbors<Real, 0> {
 public:
  PUMICE_HD explicit BestNeighbors(const NeighborHeap<Real>& row) : row_(row) {
    for (std::int64_t i = 0; i < row.size; ++i) row.set(i, worst_);
  }
  PUMICE_HD Neighbor<Real> worst() const { return worst_; }
  PUMICE_HD void replace_worst(Neighbor<Real> neighbor) {
    row_.replace(0, neighbor);
    worst_ = row_[0];
  }
  PUMICE_HD void write_sorted() const { row_.sort(); }

 private:
  NeighborHeap<Real> row_;
  Neighbor<Real> worst_{infinity<Real>, no_point};
};

/// Item: a query. For `k` up to `capacity`, or any if that is 0.
template <class Real, int capacity>
struct FindNearest : NearestSearch<Real> {
  static constexpr int cost = 4000;

  /// Visits the nearest box first. It measures a node again on each return, which needs no memory.
  struct Guide {
    const Probe<Real>& probe;
    bool ranks_by_index;
    Neighbor<Real> worst;

    PUMICE_HD std::uint32_t open(const TreeNode<Real>& /*node*/, int /*depth*/,
                                 std::uint32_t lanes) const {
      return lanes;
    }
    PUMICE_HD int take(const TreeNode<Real>& node, int /*depth*/, std::uint32_t& lanes) const {
      int chosen = -1;
      Neighbor<Real> best = worst;
      PUMICE_KEEP_ROLLED
      for (int lane = 0; lanes >> lane != 0; ++lane) {
        if ((lanes >> lane & 1) == 0) continue;
        const Real distance = probe.to_box(node, lane);
        const Neighbor<Real> box{ranks_by_index ? 0 : distance, node.least_index[lane]};
        if (distance < 0 || !(box < worst)) {
          lanes ^= 1U << lane;
        } else if (box < best) {
          best = box;
          chosen = lane;
        }
      }
      if (chosen >= 0) lanes ^= 1U << chosen;
      return chosen;
    }
  };

  PUMICE_HD void operator()(std::int64_t item) const {
    const TreeView<Real>& tree = this->search.tree;
    const Probe<Real> probe(this->search, item);
    const std::int64_t first = std::int64_t{probe.query} * this->k;
    const NeighborHeap<Real> row{this->distances + first, this->indices + first, this->k};
    BestNeighbors<Real, capacity> best(row);
    Guide guide{probe, this->ranks_by_index, best.worst()};
    TreeWalk<Real> walk(tree, probe.slots(), guide);
    std::int32_t count = 0;
    for (std::int32_t leaf = walk.next(guide); leaf >= 0; leaf = walk.next(guide)) {
      const std::uint32_t lanes = walk.lanes_of_leaf(leaf);
      PUMICE_KEEP_ROLLED
      for (int lane = 0; lane < tree_width; ++lane) {
        const Real distance = probe.to_point(tree.leaf(leaf), lane);
        const Neighbor<Real> point{this->ranks_by_index ? 0 : distance,
                                   tree.indices[leaf * tree_width + lane]};
        if ((lanes >> lane & 1) == 0 || distance < 0 || !(point < best.worst())) continue;
        best.replace_worst(point);
        count = lesser(count + 1, this->k);
      }
      guide.worst = best.worst();
    }
    best.write_sorted();
    for (std::int32_t i = count; i < this->k; ++i) row.indices[i] = -1;
    this->counts[probe.query] = count;
  }
};

}  // namespace pumice::detail
