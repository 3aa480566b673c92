#pragma once

// One query's distances to the boxes and points of a tree. A box's distance is summed like a
// point's, so rounding never puts it above that of a point inside.

#include <cmath>

#include "kernels/search/build.hpp"

namespace pumice::detail {

/// In the order of sparse::Metric.
enum class Norm : std::uint8_t { l1, l2, maximum };

template <class Real>
struct Neighbor {
  Real distance;
  std::int32_t index;

  /// The lower index wins a tie.
  PUMICE_HD bool operator<(const Neighbor& other) const {
    // All three are worked out, since a GPU would otherwise branch.
    const bool is_nearer = distance < other.distance;
    const bool is_as_near = distance == other.distance;
    const bool is_lower = index < other.index;
    return is_nearer || (is_as_near && is_lower);
  }
};

template <class Real>
inline constexpr Neighbor<Real> no_neighbor{infinity<Real>, no_point};

/// What every search is given.
template <class Real>
struct TreeQueries {
  TreeView<Real> tree;
  /// [batches + 1], or null for one batch of `points`.
  const std::int64_t* point_splits;
  std::int32_t points;
  SearchPoints<Real> queries;
  /// The queries along a curve, so that those that run together visit the same nodes.
  const std::int32_t* order;
  Norm norm;
  bool skips_coincident;
  /// For each query, or else null and `radius` for all.
  const Real* radii;
  Real radius;
  /// Whether a point at just the radius is left out.
  bool is_open;
};

template <class Real>
struct Probe {
  PUMICE_HD Probe(const TreeQueries<Real>& given, std::int64_t item)
      : search(given),
        query(given.order[item]),
        at(given.queries.position(query)),
        // Finite, which keeps empty boxes out.
        radius(lesser(given.radii != nullptr ? given.radii[query] : given.radius,
                      std::numeric_limits<Real>::max())),
        limit(given.norm == Norm::l2 ? radius * radius : radius) {
    using Bits = SegmentBounds<Real>::Bits;
    if (given.is_open) limit = limit > 0 ? bit_cast<Real>(bit_cast<Bits>(limit) - 1) : -1;
  }

  /// Those of the query's batch, or none if it is not finite.
  PUMICE_HD SlotRange slots() const {
    if (!at.is_finite) return {};
    if (search.point_splits == nullptr) return {0, search.points};
    const std::int64_t* ends = search.point_splits + search.queries.batch_of(query);
    return {static_cast<std::int32_t>(ends[0]), static_cast<std::int32_t>(ends[1])};
  }

  /// Negative if the box holds no neighbour.
  PUMICE_HD Real to_box(const TreeNode<Real>& node, int lane) const {
    Gaps gaps;
    for (int a = 0; a < tree_axes; ++a) {
      const Real below = node.low[a][lane] - at.along[a];
      add(gaps, greater(greater(below, at.along[a] - node.high[a][lane]), Real{0}));
    }
    return is_near(gaps) && !(gaps.largest == 0 && skips_box(node, lane)) ? distance(gaps) : -1;
  }

  PUMICE_HD Real to_middle(const TreeNode<Real>& node, int lane) const {
    Gaps gaps;
    for (int a = 0; a < tree_axes; ++a) {
      add(gaps, std::fabs((node.low[a][lane] + node.high[a][lane]) / 2 - at.along[a]));
    }
    return distance(gaps);
  }

  /// Negative if the point is no neighbour.
  PUMICE_HD Real to_point(const Real* leaf, int lane) const {
    Gaps gaps;
    for (int a = 0; a < tree_axes; ++a) {
      add(gaps, std::fabs(leaf[a * tree_width + lane] - at.along[a]));
    }
    for (int a = tree_axes; a < search.tree.axes; ++a) {
      add(gaps, std::fabs(leaf[a * tree_width + lane] - search.queries.positions[query][a]));
    }
    const bool is_skipped = search.skips_coincident && gaps.largest == 0;
    return is_near(gaps) && !is_skipped && gaps.sum == gaps.sum ? distance(gaps) : -1;
  }

  /// Whether a box holds only copies of the query, and those are left out. Scans often have
  /// thousands of points at the origin.
  PUMICE_HD bool skips_box(const TreeNode<Real>& node, int lane) const {
    if (!search.skips_coincident || search.tree.axes > tree_axes) return false;
    for (int a = 0; a < tree_axes; ++a) {
      if (node.low[a][lane] != at.along[a] || node.high[a][lane] != at.along[a]) return false;
    }
    return true;
  }

  const TreeQueries<Real>& search;
  std::int32_t query;
  Position<Real> at;
  /// No axis of a neighbour differs by more. That still holds where squares overflow or vanish.
  Real radius;
  /// The greatest distance of a neighbour.
  Real limit;

 private:
  struct Gaps {
    Real sum = 0;
    Real largest = 0;
  };

  PUMICE_HD void add(Gaps& gaps, Real gap) const {
    gaps.sum += search.norm == Norm::l2 ? gap * gap : gap;
    gaps.largest = greater(gaps.largest, gap);
  }
  PUMICE_HD Real distance(const Gaps& gaps) const {
    return search.norm == Norm::maximum ? gaps.largest : gaps.sum;
  }
  PUMICE_HD bool is_near(const Gaps& gaps) const {
    return gaps.largest <= radius && distance(gaps) <= limit;
  }
};

}  // namespace pumice::detail
