#pragma once

// The kernels that derive PairSplits from a table.

#include "core/jobs/filter_gradient.hpp"
#include "kernels/geometry/maps.hpp"

namespace pumice::detail {

/// A table's entries in segments of a few rows of one tap.
struct TableSegments {
  static constexpr int rows = 8;
  MapTable table;

  PUMICE_HD std::int64_t per_tap() const { return ceil_div(table.rows, rows); }

  template <class Visit>
  PUMICE_HD void for_each_pair(std::int64_t segment, const Visit& visit) const {
    const auto tap = static_cast<int>(segment / per_tap());
    const std::int64_t first = (segment - tap * per_tap()) * rows;
    for (std::int64_t row = first; row < first + rows; ++row) {
      const std::int32_t entry = row < table.rows ? table.at(tap, row) : -1;
      if (entry >= 0) visit(Pair{entry, static_cast<std::int32_t>(row)});
    }
  }
};

/// Item: a segment.
struct CountPairs {
  static constexpr int cost = 40;
  TableSegments segments;
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t segment) const {
    int count = 0;
    segments.for_each_pair(segment, [&](Pair /*pair*/) { ++count; });
    counts[segment] = count;
  }
};

/// Item: a segment.
struct WritePairs {
  static constexpr int cost = 50;
  TableSegments segments;
  const std::int32_t* pairs_so_far;
  Pair* pairs;
  std::int32_t* tap_ends;

  PUMICE_HD void operator()(std::int64_t segment) const {
    std::int32_t next = segment > 0 ? pairs_so_far[segment - 1] : 0;
    segments.for_each_pair(segment, [&](Pair pair) { pairs[next++] = pair; });
    const std::int64_t tap = segment / segments.per_tap();
    if (segment + 1 == (tap + 1) * segments.per_tap()) tap_ends[tap] = next;
  }
};

/// Item: a tap. There are at least as many splits as taps.
struct DealSplits {
  static constexpr int cost = 2000;
  const std::int32_t* tap_ends;
  int taps;
  int count;
  int chunk;
  PairSplit* splits;
  std::int32_t* firsts;

  PUMICE_HD void operator()(std::int64_t item) const {
    const auto tap = static_cast<int>(item);
    const std::uint32_t quota = least_quota();
    const int first = splits_before(tap, quota);
    const auto own = static_cast<int>(ceil_div(chunks_of(tap), quota));
    firsts[tap] = first;
    for (int i = 0; i < own; ++i) {
      splits[first + i] = {begin_of(tap) + i * chunk, tap_ends[tap], own * chunk};
    }
    if (tap + 1 < taps) return;
    firsts[taps] = first + own;
    for (int unused = first + own; unused < count; ++unused) splits[unused] = {};
  }

  PUMICE_HD std::int32_t begin_of(int tap) const { return tap > 0 ? tap_ends[tap - 1] : 0; }
  PUMICE_HD std::uint32_t chunks_of(int tap) const {
    return ceil_div<std::uint32_t, std::uint32_t>(tap_ends[tap] - begin_of(tap), chunk);
  }
  PUMICE_HD int splits_before(int end, std::uint32_t quota) const {
    std::uint32_t needed = 0;
    for (int tap = 0; tap < end; ++tap) needed += ceil_div(chunks_of(tap), quota);
    return static_cast<int>(needed);
  }

  /// Within a few percent, the fewest chunks in a split with which the splits suffice.
  PUMICE_HD std::uint32_t least_quota() const {
    const std::uint32_t chunks = tap_ends[taps - 1] / chunk;
    std::uint32_t too_few = chunks > 0 ? (chunks - 1) / count : 0;
    std::uint32_t enough = (chunks + taps) / (count - taps + 1) + 1;
    while (enough - too_few > 1 + enough / 32) {
      const std::uint32_t middle = (too_few + enough) / 2;
      (splits_before(taps, middle) <= count ? enough : too_few) = middle;
    }
    return enough;
  }
};

}  // namespace pumice::detail
