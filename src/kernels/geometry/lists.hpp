#pragma once

// Neighbour lists: checking, weighing, linking into a tap table, and inverting.

#include "core/elements.hpp"
#include "core/jobs/edges.hpp"
#include "kernels/geometry/maps.hpp"

namespace pumice::detail {

struct IntegerArray {
  const void* values;
  OneOf<std::uint8_t, std::int16_t, std::int32_t, std::int64_t> dtype;

  PUMICE_HD std::int64_t operator[](std::int64_t i) const {
    return dtype.with_typed(values, [&](const auto* typed) -> std::int64_t { return typed[i]; });
  }

  /// The values from `last` down, with that at `first` in place of any before it.
  template <int count>
  PUMICE_HD void read_back(std::int64_t last, std::int64_t first, std::int64_t (&to)[count]) const {
    dtype.with_typed(values, [&](const auto* typed) {
      for (int i = 0; i < count; ++i) to[i] = typed[greater(last - i, first)];
    });
  }
};

/// A dense array of floats. Null stands for all ones.
template <class Sum>
struct FactorArray {
  const void* values;
  FloatUpTo<Sum> dtype;

  PUMICE_HD Sum operator[](std::int64_t i) const {
    if (values == nullptr) return 1;
    return dtype.with_typed(values, [&](const auto* typed) -> Sum { return typed[i]; });
  }
};

/// How many of `count` ascending values are less than `limit`.
template <class T>
PUMICE_HD std::int64_t count_below(const T* values, std::int64_t count, std::int64_t limit) {
  std::int64_t low = 0;
  while (low < count) {
    const std::int64_t middle = (low + count) / 2;
    if (values[middle] < limit) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// The words in which kernels report on a list. Each starts as `none`, and falls to the first row
/// or edge concerned.
struct ListFindings {
  static constexpr std::uint32_t none = 0xffffffffU;
  std::uint32_t bad_split;
  std::uint32_t bad_input_split;
  std::uint32_t bad_index;
  std::uint32_t bad_tap;
  std::uint32_t repeated_tap;

  PUMICE_HD static void note(std::uint32_t& word, std::int64_t position) {
    const auto value = static_cast<std::uint32_t>(position);
    if (value < kernel::atomic_load(&word)) kernel::atomic_min(&word, value);
  }
};

/// The rows from `first_row` of a CSR list.
struct ListRows {
  IntegerArray index;
  IntegerArray tap;
  const std::int64_t* splits;
  std::int64_t first_row;
  std::int64_t sources;
  int taps;
  /// Not `none` if the splits cannot be trusted. Following them could take quadratic time.
  const std::uint32_t* refused;

  PUMICE_HD bool is_usable() const { return refused == nullptr || *refused == ListFindings::none; }
  PUMICE_HD bool has_source(std::int64_t edge) const {
    return index[edge] >= 0 && index[edge] < sources;
  }
  PUMICE_HD bool has_tap(std::int64_t edge) const { return tap[edge] >= 0 && tap[edge] < taps; }
};

/// Item: a split, counted from `first`.
struct CheckSplits {
  static constexpr int cost = 5;
  const std::int64_t* splits;
  std::int64_t first;
  std::int64_t rows;
  /// What the last split must be, or -1 if that is not known.
  std::int64_t edges;
  std::uint32_t* finding;
  std::uint32_t* refused;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t i = first + item;
    const std::int64_t split = splits[i];
    const bool rises = i == 0 ? split == 0 : split >= 0 && split >= splits[i - 1];
    if (rises && (edges < 0 || (i == rows ? split == edges : split <= edges))) return;
    ListFindings::note(*finding, i);
    ListFindings::note(*refused, i);
  }
};

/// Everything that scales an edge.
template <class Sum>
struct EdgeFactors {
  FactorArray<Sum> of_edge;
  FactorArray<Sum> of_input;
  FactorArray<Sum> of_output;
  bool normalize_outputs;
  /// To normalise for each input, one of these is set.
  FactorArray<Sum> input_sums;
  const std::int64_t* input_splits;

  /// What the edges of a row share. `counts(edge)` says whether one takes part in its total.
  template <class Counts>
  PUMICE_HD Sum of_row(const ListRows& list, std::int64_t row, const Counts& counts) const {
    Sum total = 0;
    const std::int64_t end = list.splits[row + 1];
    for (std::int64_t e = list.splits[row]; normalize_outputs && e < end; ++e) {
      if (counts(e)) total += of_edge[e];
    }
    return of_output[row] / (total != 0 ? total : 1);
  }

  PUMICE_HD Sum weight(Sum row_factor, std::int64_t edge, std::int64_t source) const {
    const Sum product = row_factor * of_edge[edge] * of_input[source];
    if (input_splits == nullptr && input_sums.values == nullptr) return product;
    const Sum divisor = input_splits != nullptr
                            ? static_cast<Sum>(input_splits[source + 1] - input_splits[source])
                            : input_sums[source];
    return product / (divisor != 0 ? divisor : 1);
  }
};

/// Item: a row. Multiplies an edge's factors into one weight.
template <class Sum>
struct WeighEdges {
  static constexpr int cost = 200;
  ListRows list;
  EdgeFactors<Sum> factors;
  Sum* weights;

  PUMICE_HD void operator()(std::int64_t item) const {
    if (!list.is_usable()) return;
    const std::int64_t row = list.first_row + item;
    const Sum row_factor = factors.of_row(
        list, row, [&](std::int64_t e) { return list.has_source(e) && list.has_tap(e); });
    for (std::int64_t e = list.splits[row], end = list.splits[row + 1]; e < end; ++e) {
      if (list.has_source(e)) weights[e] = factors.weight(row_factor, e, list.index[e]);
    }
  }
};

/// Item: a row of `table`, which starts as -1. Chains the row's edges by tap, leaving out bad ones.
struct LinkEdges {
  static constexpr int cost = 200;
  ListRows list;
  MapTable table;
  EdgeLink* links;
  ListFindings* findings;

  PUMICE_HD void operator()(std::int64_t item) const {
    if (!list.is_usable()) return;
    const std::int64_t row = list.first_row + item;
    const std::int64_t first = list.splits[row];
    // A GPU waits for each load that follows a store. So loads come in batches, and a head is read
    // only if the row may have set it.
    constexpr int batch = 8;
    std::uint64_t seen_taps = 0;
    for (std::int64_t last = list.splits[row + 1] - 1; last >= first; last -= batch) {
      std::int64_t sources[batch];
      std::int64_t taps[batch];
      list.index.read_back(last, first, sources);
      list.tap.read_back(last, first, taps);
      PUMICE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (last - i >= first) link(item, last - i, sources[i], taps[i], seen_taps);
      }
    }
  }

  PUMICE_HD void link(std::int64_t item, std::int64_t edge, std::int64_t source, std::int64_t tap,
                      std::uint64_t& seen_taps) const {
    if (source < 0 || source >= list.sources) return ListFindings::note(findings->bad_index, edge);
    if (tap < 0 || tap >= list.taps) return ListFindings::note(findings->bad_tap, edge);
    std::int32_t& head = table.at(static_cast<int>(tap), item);
    const std::uint64_t bit = std::uint64_t{1} << tap % 64;
    std::int32_t next = -1;
    if ((seen_taps & bit) != 0) {
      next = head;
      if (next >= 0) ListFindings::note(findings->repeated_tap, 0);
    }
    seen_taps |= bit;
    links[edge] = {static_cast<std::int32_t>(source), next};
    head = static_cast<std::int32_t>(edge);
  }
};

/// Item: an entry of a table whose chains have one edge each. Replaces it with its input row.
struct UnlinkEntries {
  static constexpr int cost = 3;
  std::int32_t* entries;
  const EdgeLink* links;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (entries[i] >= 0) entries[i] = links[entries[i]].source;
  }
};

/// Item: a row of `table`, or the one after the last. Lists every tap, with -1 for an absent one.
struct ListEntries {
  static constexpr int cost = 100;
  MapTable table;
  int taps;
  std::int32_t* index;
  std::int32_t* tap;
  std::int64_t* splits;

  PUMICE_HD void operator()(std::int64_t row) const {
    splits[row] = row * taps;
    for (int t = 0; row < table.rows && t < taps; ++t) {
      index[row * taps + t] = table.at(t, row);
      tap[row * taps + t] = t;
    }
  }
};

/// Item: an edge. Prepares a sort by source, in which edges without one come last.
struct KeyEdgesBySource {
  static constexpr int cost = 60;
  ListRows list;
  std::int64_t rows;
  std::uint32_t* keys;
  std::int32_t* edges;
  std::int32_t* owners;
  ListFindings* findings;

  PUMICE_HD void operator()(std::int64_t e) const {
    if (findings != nullptr && !list.has_source(e)) ListFindings::note(findings->bad_index, e);
    keys[e] = static_cast<std::uint32_t>(list.has_source(e) ? list.index[e] : list.sources);
    edges[e] = static_cast<std::int32_t>(e);
    owners[e] = static_cast<std::int32_t>(count_below(list.splits, rows, e + 1) - 1);
  }
};

/// Item: a key value. Finds where it starts among sorted keys.
struct FindSplits {
  static constexpr int cost = 60;
  const std::uint32_t* keys;
  std::int64_t count;
  std::int64_t* splits;

  PUMICE_HD void operator()(std::int64_t key) const { splits[key] = count_below(keys, count, key); }
};

}  // namespace pumice::detail
