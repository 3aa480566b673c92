#pragma once

// The tree that every search walks. Points lie in slots, sorted by batch and then along a Hilbert
// curve. A leaf holds 16 slots, and a node the boxes of 16 leaves or nodes, so no link is stored.

#include <cstdint>
#include <limits>

#include "core/integer_math.hpp"

namespace pumice::detail {

inline constexpr int tree_width = 16;
inline constexpr int tree_width_bits = 4;
/// Boxes bound only these first axes. Points with fewer get zeros.
inline constexpr int tree_axes = 3;
/// Above every point's index.
inline constexpr std::int32_t no_point = std::numeric_limits<std::int32_t>::max();

template <class Real>
inline constexpr Real infinity = std::numeric_limits<Real>::infinity();

/// An empty box runs from infinity down to minus infinity.
template <class Real>
struct TreeNode {
  Real low[tree_axes][tree_width];
  Real high[tree_axes][tree_width];
  /// The least index in each box, which settles ties without a look inside.
  std::int32_t least_index[tree_width];
};

template <class Real>
struct TreeView {
  /// Level by level from the root. Each level but the last has room for all that it could hold.
  TreeNode<Real>* nodes;
  /// [leaves, axes, 16]. NaN for a slot without a point, and for a point that is not finite.
  Real* coordinates;
  /// [leaves, 16]: each slot's point.
  const std::int32_t* indices;
  /// At least `tree_axes`.
  int axes;
  /// The levels of nodes, from 1 to 7.
  int height;

  PUMICE_HD static std::int32_t nodes_above(int depth) {
    return 0x11111111 & ((1 << (tree_width_bits * depth)) - 1);
  }
  PUMICE_HD TreeNode<Real>& node(int depth, std::int32_t number) const {
    return nodes[nodes_above(depth) + number];
  }
  PUMICE_HD Real* leaf(std::int64_t number) const {
    return coordinates + number * axes * tree_width;
  }
};

/// From `begin` up to `end`.
struct SlotRange {
  std::int32_t begin;
  std::int32_t end;
};

/// A depth-first walk over the leaves that hold some slots. Children are named by their lanes, and
/// a set of them is a mask. A guide steers it:
/// - `open(node, depth, lanes)` gives those of a new node's lanes that may be worth a visit;
/// - `take(node, depth, lanes)` removes from `lanes` and gives the next to visit, or -1 for none.
template <class Real>
class TreeWalk {
 public:
  template <class Guide>
  PUMICE_HD TreeWalk(const TreeView<Real>& tree, SlotRange slots, Guide& guide)
      : tree_(tree), slots_(slots) {
    if (slots.begin < slots.end) pending_ = guide.open(tree.node(0, 0), 0, lanes_of(0, 0));
  }

  /// The next leaf, or -1.
  template <class Guide>
  PUMICE_HD std::int32_t next(Guide& guide) {
    for (;;) {
      const int lane = pending_ == 0 ? -1 : guide.take(tree_.node(depth_, node_), depth_, pending_);
      if (lane < 0) {
        if (depth_ == 0) return -1;
        ascend();
        continue;
      }
      const std::int32_t child = node_ * tree_width + lane;
      if (depth_ == tree_.height - 1) return child;
      descend(child);
      pending_ = guide.open(tree_.node(depth_, node_), depth_, lanes_of(depth_, node_));
    }
  }

  /// Those of a leaf's lanes that are among the slots.
  PUMICE_HD std::uint32_t lanes_of_leaf(std::int32_t leaf) const {
    return lanes_of(tree_.height, leaf);
  }

 private:
  PUMICE_HD std::uint32_t lanes_of(int depth, std::int32_t number) const {
    const int shift = tree_width_bits * (tree_.height - depth);
    const int first = greater((slots_.begin >> shift) - number * tree_width, 0);
    const int last = lesser(((slots_.end - 1) >> shift) - number * tree_width, tree_width - 1);
    return (2U << last) - (1U << first);
  }

  PUMICE_HD void descend(std::int32_t child) {
    older_ = older_ << tree_width | static_cast<std::uint32_t>(newer_ >> (64 - tree_width));
    newer_ = newer_ << tree_width | pending_;
    node_ = child;
    ++depth_;
  }
  PUMICE_HD void ascend() {
    pending_ = newer_ & ((1U << tree_width) - 1);
    newer_ = newer_ >> tree_width | std::uint64_t{older_} << (64 - tree_width);
    older_ >>= tree_width;
    node_ /= tree_width;
    --depth_;
  }

  const TreeView<Real>& tree_;
  SlotRange slots_;
  int depth_ = 0;
  std::int32_t node_ = 0;
  std::uint32_t pending_ = 0;
  /// The pending lanes of up to six ancestors, as a stack that stays in registers.
  std::uint64_t newer_ = 0;
  std::uint32_t older_ = 0;
};

}  // namespace pumice::detail
