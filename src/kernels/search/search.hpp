#pragma once

// Fixed-radius search over points binned in cells at least one radius wide.

#include <cmath>
#include <limits>

#include "kernels/geometry/voxels.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

/// In the order of sparse::Metric.
enum class Norm : std::uint8_t { l1, l2, maximum };

/// Item: a query. Counts its neighbours if `index` is null, and else writes them.
template <class Real>
struct SearchRadius {
  static constexpr int cost = 2000;
  BatchedPoints<Real> queries;
  RowArray<const Real> points;
  VoxelGrid<Real> grid;
  CellLookup bins;
  const std::int32_t* order;
  const std::int32_t* starts;
  Real radius;
  Norm norm;
  bool skip_coincident;
  /// Each query's count, or once summed, the end of its neighbours.
  std::int32_t* counts;
  /// The neighbours so far, and a word that is set once they are more than int32 can count.
  std::uint32_t* total_and_overflow;
  std::int32_t* index;
  Real* distances;
  /// Unless null, gets each neighbour's nearest tap of a window round the query, x fastest.
  std::int32_t* taps;
  int window_size;
  Real voxel_size;

  PUMICE_HD void operator()(std::int64_t q) const {
    std::int32_t next = index != nullptr && q > 0 ? counts[q - 1] : 0;
    const Real* from = queries.positions[q];
    const bool is_finite = from[0] * 0 == 0 && from[1] * 0 == 0 && from[2] * 0 == 0;
    if (is_finite && kernel::atomic_load(total_and_overflow + 1) == 0) {
      for_each_candidate(q, [&](std::int32_t point) {
        const Real* to = points[point];
        const Real x = std::fabs(to[0] - from[0]);
        const Real y = std::fabs(to[1] - from[1]);
        const Real z = std::fabs(to[2] - from[2]);
        const Real largest = greater(x, greater(y, z));
        const Real distance = norm == Norm::l2   ? x * x + y * y + z * z
                              : norm == Norm::l1 ? x + y + z
                                                 : largest;
        if (largest > radius || distance > (norm == Norm::l2 ? radius * radius : radius)) return;
        if (skip_coincident && largest == 0) return;
        if (index != nullptr) index[next] = point;
        if (distances != nullptr) distances[next] = distance;
        if (taps != nullptr) taps[next] = nearest_tap(from, to);
        ++next;
      });
    }
    if (index != nullptr) return;
    counts[q] = next;
    const auto found = static_cast<std::uint32_t>(next);
    if ((kernel::atomic_add(total_and_overflow, found) + found) >> 31 != 0) {
      kernel::atomic_max(total_and_overflow + 1, 1U);
    }
  }

  PUMICE_HD std::int32_t nearest_tap(const Real* from, const Real* to) const {
    const auto last = static_cast<Real>(window_size - 1);
    std::int32_t tap = 0;
    for (int a = 2; a >= 0; --a) {
      const Real place = (to[a] - from[a]) / voxel_size + last / 2;
      const Real nearest = std::round(lesser(greater(place, Real{0}), last));
      tap = tap * window_size + static_cast<std::int32_t>(nearest);
    }
    return tap;
  }

  template <class Visit>
  PUMICE_HD void for_each_candidate(std::int64_t q, const Visit& visit) const {
    // A little further, since a difference may round down to the radius.
    const Real reach = radius * static_cast<Real>(1.0001F);
    std::int64_t low[3];
    std::int64_t high[3];
    for (int a = 0; a < 3; ++a) {
      // Finite, or a query near the largest number would walk to the last cell.
      constexpr Real most = std::numeric_limits<Real>::max();
      low[a] = grid.cell_of(greater(queries.positions[q][a] - reach, -most), a);
      high[a] = grid.cell_of(lesser(queries.positions[q][a] + reach, most), a);
    }
    const auto batch = static_cast<std::int32_t>(queries.batch_of(q));
    for (std::int64_t x = low[0]; x <= high[0]; ++x) {
      for (std::int64_t y = low[1]; y <= high[1]; ++y) {
        for (std::int64_t z = low[2]; z <= high[2]; ++z) {
          const std::int32_t bin =
              bins.find({{batch, static_cast<std::int32_t>(x), static_cast<std::int32_t>(y),
                          static_cast<std::int32_t>(z)}});
          if (bin < 0) continue;
          for (std::int32_t i = starts[bin]; i < starts[bin + 1]; ++i) visit(order[i]);
        }
      }
    }
  }
};

}  // namespace pumice::detail
