#pragma once

#include <cstdint>

#include "core/jobs/conv.hpp"

namespace pumice::detail {

/// An entry of a tap table, and its output row.
struct alignas(8) Pair {
  std::int32_t entry;
  std::int32_t output;
};

/// Part of one tap's pairs: a chunk at `begin`, and at every `step` after it, cut off at `end`.
/// Since splits take turns, all of them pass over the rows together, and meet in the cache.
struct alignas(16) PairSplit {
  std::int32_t begin;
  std::int32_t end;
  std::int32_t step;
};

/// A table's pairs, by tap and then output, divided into splits of about equal work (split-K).
/// Without the arrays there is one tap, and pair p links row p to itself.
struct PairSplits {
  const Pair* pairs;
  const PairSplit* splits;     ///< [count]. Those that no tap needs are empty, with a step of 0.
  const std::int32_t* firsts;  ///< [taps + 1]: each tap's first split.
  std::int32_t rows;
  int count;
  int chunk;

  PUMICE_HD Pair pair(std::int64_t p) const {
    const auto row = static_cast<std::int32_t>(p);
    return pairs != nullptr ? pairs[p] : Pair{row, row};
  }
  PUMICE_HD PairSplit split(int index) const {
    return splits != nullptr ? splits[index] : PairSplit{index * chunk, rows, count * chunk};
  }
  PUMICE_HD int first_split(int tap) const { return firsts != nullptr ? firsts[tap] : tap * count; }
};

/// `sums[s] = sum over the pairs p of split s of outer(features[p.entry], gradient[p.output])`, in
/// an order that the problem and the variant fix. A split with a step of 0 may be left unwritten.
struct FilterGradientJob {
  ConvProblem problem;  ///< With both channel counts padded to the variant's `in_multiple`.
  ConvVariant variant;

  const void* features;
  std::int64_t feature_stride;
  const void* gradient;
  std::int64_t gradient_stride;
  EdgeChains chains;
  PairSplits pairs;
  void* sums;  ///< [splits, in, out], in SumOf the features' type.
};

}  // namespace pumice::detail
