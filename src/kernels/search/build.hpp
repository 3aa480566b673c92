#pragma once

// Sorts points along a curve, and builds the tree over them. The sort works on segments of slots,
// each with a curve through its own bounds: at first the batches, and then any crowded cells.

#include <type_traits>

#include <pumice/half.hpp>
#include <pumice/kernel/atomic.hpp>

#include "kernels/bits.hpp"
#include "kernels/geometry/curves.hpp"
#include "kernels/geometry/voxels.hpp"
#include "kernels/search/tree.hpp"

namespace pumice::detail {

template <class Real>
struct Position {
  Real along[tree_axes];
  /// On every axis, the further ones too.
  bool is_finite;
};

template <class Real>
struct SearchPoints : BatchedPoints<Real> {
  int dims;

  PUMICE_HD Position<Real> position(std::int32_t index) const {
    const Real* row = this->positions[index];
    Position<Real> found{{row[0], dims > 1 ? row[1] : 0, dims > 2 ? row[2] : 0}, true};
    Real zero = found.along[0] * 0 + found.along[1] * 0 + found.along[2] * 0;
    for (int a = tree_axes; a < dims; ++a) zero += row[a] * 0;
    found.is_finite = zero == 0;
    return found;
  }
};

/// A segment's bounds, in forms that grow as they widen. All zeros is the state before any point.
template <class Real>
struct SegmentBounds {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(Real) - 1);
  Bits negated_low[tree_axes];
  Bits high[tree_axes];

  PUMICE_HD static void raise(Bits& bound, Real value) {
    const auto bits = bit_cast<Bits>(value);
    const Bits form = (bits & sign) != 0 ? ~bits : bits | sign;
    if (form > kernel::atomic_load(&bound)) kernel::atomic_max(&bound, form);
  }
  PUMICE_HD static Real value(Bits form) {
    return bit_cast<Real>((form & sign) != 0 ? form ^ sign : ~form);
  }
};

template <class Real>
struct SegmentedSlots {
  SearchPoints<Real> points;
  std::int32_t count;
  /// Both null before the first sort: each point is in its own slot, and segments are batches.
  const std::int32_t* order;
  const std::int32_t* segments;
  SegmentBounds<Real>* bounds;

  PUMICE_HD std::int32_t point_in(std::int64_t slot) const {
    return order != nullptr ? order[slot] : static_cast<std::int32_t>(slot);
  }
  PUMICE_HD std::int64_t segment_of(std::int64_t slot) const {
    return segments != nullptr ? segments[slot] : points.batch_of(slot);
  }
};

/// Item: a run of slots.
template <class Real>
struct BoundSegments {
  static constexpr int run = 16;
  static constexpr int cost = 20 * run;
  SegmentedSlots<Real> slots;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t end = lesser<std::int64_t>((item + 1) * run, slots.count);
    for (std::int64_t slot = item * run; slot < end;) {
      const std::int64_t segment = slots.segment_of(slot);
      Real low[tree_axes] = {infinity<Real>, infinity<Real>, infinity<Real>};
      Real high[tree_axes] = {-infinity<Real>, -infinity<Real>, -infinity<Real>};
      for (; slot < end && slots.segment_of(slot) == segment; ++slot) {
        const Position<Real> at = slots.points.position(slots.point_in(slot));
        if (!at.is_finite) continue;
        for (int a = 0; a < tree_axes; ++a) {
          low[a] = lesser(low[a], at.along[a]);
          high[a] = greater(high[a], at.along[a]);
        }
      }
      for (int a = 0; a < tree_axes; ++a) {
        SegmentBounds<Real>::raise(slots.bounds[segment].negated_low[a], -low[a]);
        SegmentBounds<Real>::raise(slots.bounds[segment].high[a], high[a]);
      }
    }
  }
};

/// Item: a slot. Its key has the segment above its cell's place along the curve.
template <class Real>
struct MakeSlotKeys {
  static constexpr int cost = 200;
  SegmentedSlots<Real> slots;
  /// For each axis, up to 21.
  int bits;
  std::uint64_t* keys;
  std::int32_t* indices;

  PUMICE_HD void operator()(std::int64_t slot) const {
    std::uint32_t words[tree_axes];
    find_cell(slot, words);
    to_hilbert(words, bits);
    store(slot, words);
  }

  /// In a cube round the segment. A point that is not finite gets the first.
  PUMICE_HD void find_cell(std::int64_t slot, std::uint32_t (&cell)[tree_axes]) const {
    const Position<Real> at = slots.points.position(slots.point_in(slot));
    const SegmentBounds<Real>& bounds = slots.bounds[slots.segment_of(slot)];
    // Halves, whose differences cannot overflow.
    Real low[tree_axes];
    Real side = 0;
    for (int a = 0; a < tree_axes; ++a) {
      low[a] = bounds.value(bounds.negated_low[a]) / -2;
      side = greater(side, bounds.value(bounds.high[a]) / 2 - low[a]);
    }
    const auto last = static_cast<Real>((1 << bits) - 1);
    for (int a = 0; a < tree_axes; ++a) {
      const Real share = at.is_finite && side > 0 ? (at.along[a] / 2 - low[a]) / side : 0;
      cell[a] = static_cast<std::uint32_t>(static_cast<std::int32_t>(share * last));
    }
  }

  PUMICE_HD void store(std::int64_t slot, const std::uint32_t (&words)[tree_axes]) const {
    keys[slot] = static_cast<std::uint64_t>(slots.segment_of(slot)) << (tree_axes * bits) |
                 spread_bits(words[0]) << 2 | spread_bits(words[1]) << 1 | spread_bits(words[2]);
    indices[slot] = slots.point_in(slot);
  }
};

/// Item: a slot. Once summed, the marks number the runs of equal keys.
struct MarkNewKeys {
  static constexpr int cost = 2;
  const std::uint64_t* keys;
  std::int32_t* marks;

  PUMICE_HD void operator()(std::int64_t slot) const {
    marks[slot] = slot > 0 && keys[slot] != keys[slot - 1] ? 1 : 0;
  }
};

/// Item: a slot of a leaf. Also reports a crowded cell: one with many points, not all in one place.
template <class Real>
struct FillLeaves {
  static constexpr int cost = 20;
  static constexpr int crowd = 8 * tree_width;
  SearchPoints<Real> points;
  std::int32_t count;
  const std::uint64_t* keys;
  TreeView<Real> tree;
  std::int32_t* is_crowded;

  PUMICE_HD void operator()(std::int64_t slot) const {
    Real* column = tree.leaf(slot / tree_width) + slot % tree_width;
    const Position<Real> at = slot < count ? points.position(tree.indices[slot]) : Position<Real>{};
    constexpr Real absent = std::numeric_limits<Real>::quiet_NaN();
    for (int a = 0; a < tree_axes; ++a)
      column[a * tree_width] = at.is_finite ? at.along[a] : absent;
    for (int a = tree_axes; a < tree.axes; ++a) {
      column[a * tree_width] = at.is_finite ? points.positions[tree.indices[slot]][a] : absent;
    }
    if (!at.is_finite || slot + crowd >= count || keys[slot] != keys[slot + crowd]) return;
    std::int64_t other = slot + 1;
    Position<Real> next = points.position(tree.indices[other]);
    while (!next.is_finite && other < slot + crowd) next = points.position(tree.indices[++other]);
    const bool differs = at.along[0] != next.along[0] || at.along[1] != next.along[1] ||
                         at.along[2] != next.along[2];
    if (next.is_finite && differs && kernel::atomic_load(is_crowded) == 0) {
      kernel::atomic_max(is_crowded, 1);
    }
  }
};

/// Item: a lane of a node at `depth`, which bounds one of the `children` below.
template <class Real>
struct BoundChildren {
  static constexpr int cost = 100;
  TreeView<Real> tree;
  int depth;
  std::int32_t children;

  PUMICE_HD void operator()(std::int64_t item) const {
    const auto child = static_cast<std::int32_t>(item);
    TreeNode<Real>& parent = tree.node(depth, child / tree_width);
    const int lane = child % tree_width;
    const int lanes = child < children ? tree_width : 0;
    const bool is_leaf = depth == tree.height - 1;
    const Real* lows = is_leaf ? tree.leaf(child) : tree.node(depth + 1, child).low[0];
    const Real* highs = is_leaf ? lows : tree.node(depth + 1, child).high[0];
    const std::int32_t* indices =
        is_leaf ? tree.indices + item * tree_width : tree.node(depth + 1, child).least_index;
    for (int a = 0; a < tree_axes; ++a) {
      // These two pass over NaN.
      Real low = infinity<Real>;
      Real high = -infinity<Real>;
      for (int i = 0; i < lanes; ++i) {
        low = lesser(low, lows[a * tree_width + i]);
        high = greater(high, highs[a * tree_width + i]);
      }
      parent.low[a][lane] = low;
      parent.high[a][lane] = high;
    }
    std::int32_t least = no_point;
    for (int i = 0; i < lanes; ++i) {
      if (lows[i] <= highs[i]) least = lesser(least, indices[i]);
    }
    parent.least_index[lane] = least;
  }
};

}  // namespace pumice::detail
