#pragma once

// Channel by channel over a tap table: depthwise convolution, pooling and im2col.

#include <pumice/kernel/walk.hpp>

#include "core/formulas/activations.hpp"
#include "core/jobs/filter_gradient.hpp"
#include "kernels/geometry/maps.hpp"
#include "kernels/rows/channels.hpp"

namespace pumice::detail {

/// A table with its chains. Without entries there is one tap, and each row reads itself.
struct TapRows {
  MapTable table;
  int taps;
  EdgeChains chains;

  PUMICE_HD std::int32_t entry(int tap, std::int64_t row) const {
    return table.entries != nullptr ? table.at(tap, row) : static_cast<std::int32_t>(row);
  }
  /// Calls `visit(tap, input row, weight)`.
  template <class Sum, class Visit>
  PUMICE_HD void for_each_source(std::int64_t row, const Visit& visit) const {
    for (int tap = 0; tap < taps; ++tap) {
      chains.for_each_source<Sum>(
          entry(tap, row), [&](std::int64_t source, Sum weight) { visit(tap, source, weight); });
    }
  }
};

/// Applies an epilogue to one span of a row's results, and stores them.
template <bool has_rare_activation, class T, class Span, class Sums>
PUMICE_HD void finish_row(const Epilogue& epilogue, std::int64_t row, Span span, Sums& sums,
                          RowArray<T> out) {
  using Sum = SumOf<T>;
  const auto* scale = static_cast<const Sum*>(epilogue.scale);
  const auto* bias = static_cast<const Sum*>(epilogue.bias);
  const RowArray<const T> residual{static_cast<const T*>(epilogue.residual),
                                   epilogue.residual_stride};
  if (scale != nullptr) span.read(scale, [&](int c, Sum value) { sums.at[c] *= value; });
  if (bias != nullptr) span.read(bias, [&](int c, Sum value) { sums.at[c] += value; });
  if (residual.values != nullptr) {
    span.read(residual[row], [&](int c, Sum value) { sums.at[c] += value; });
  }
  if constexpr (has_rare_activation) {
    with_activation<Sum>(epilogue.activation, [&](auto function) {
      span.each([&](int c) { sums.at[c] = function(sums.at[c]); });
    });
  }
  span.write(out[row], [&](int c) { return epilogue.has_relu() ? relu(sums.at[c]) : sums.at[c]; });
}

/// Row: an output. Sums its inputs, each times its tap's filter row if there is a filter.
template <class T>
struct SumTaps {
  using Element = T;
  using Sum = SumOf<T>;
  TapRows taps;
  RowArray<const T> features;
  RowArray<T> out;
  RowArray<const T> filter{};
  /// Divides each sum by the number of its inputs, and stores that in `counts` unless null.
  bool average = false;
  std::int32_t* counts = nullptr;
  /// Divides each input row by this, unless null.
  const std::int32_t* input_divisors = nullptr;
  Epilogue epilogue{};

  template <bool has_rare_activation = false, class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    auto sums = span.filled(Sum{0});
    int count = 0;
    taps.for_each_source<Sum>(row, [&](int tap, std::int64_t source, Sum weight) {
      ++count;
      if (out.values == nullptr) return;
      auto factors =
          span.filled(input_divisors != nullptr ? weight / input_divisors[source] : weight);
      if (filter.values != nullptr)
        span.read(filter[tap], [&](int c, Sum w) { factors.at[c] *= w; });
      span.read(features[source], [&](int c, Sum x) { sums.at[c] += x * factors.at[c]; });
    });
    if (counts != nullptr && span.first == 0) counts[row] = count;
    if (out.values == nullptr) return;
    if (average && count > 0) span.each([&](int c) { sums.at[c] /= count; });
    finish_row<has_rare_activation>(epilogue, row, span, sums, out);
  }
};

/// SumTaps for an epilogue with a rare activation, which needs more registers.
template <class T>
struct ActivateTaps : SumTaps<T> {
  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    SumTaps<T>::template operator()<true>(row, span);
  }
};

/// Row: an output. Writes the largest values, or the input rows that hold them.
template <class T>
struct MaxTaps {
  using Element = T;
  using Sum = SumOf<T>;
  TapRows taps;
  RowArray<const T> features;
  RowArray<T> out;
  RowArray<std::int32_t> winners;
  Epilogue epilogue{};

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    auto best = span.filled(Sum{0});
    auto holder = span.filled(std::int32_t{-1});
    taps.for_each_source<Sum>(row, [&](int /*tap*/, std::int64_t source, Sum /*weight*/) {
      span.read(features[source], [&](int c, Sum x) {
        const bool wins = holder.at[c] < 0 || beats(x, best.at[c]);
        best.at[c] = wins ? x : best.at[c];
        holder.at[c] = wins ? static_cast<std::int32_t>(source) : holder.at[c];
      });
    });
    if (out.values != nullptr) finish_row<true>(epilogue, row, span, best, out);
    if (winners.values != nullptr) span.write(winners[row], [&](int c) { return holder.at[c]; });
  }
};

/// Row: an input. Sums the gradients of the outputs that it won.
template <class T>
struct CollectWins {
  using Element = T;
  using Sum = SumOf<T>;
  TapRows adjoint;
  RowArray<const T> gradient;
  RowArray<const std::int32_t> winners;
  RowArray<T> out;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    auto sums = span.filled(Sum{0});
    adjoint.for_each_source<Sum>(row, [&](int /*tap*/, std::int64_t output, Sum /*weight*/) {
      const std::int32_t* won_by = winners[output] + span.first;
      span.read(gradient[output], [&](int c, Sum g) { sums.at[c] += won_by[c] == row ? g : 0; });
    });
    span.write(out[row], [&](int c) { return sums.at[c]; });
  }
};

/// Row: a batch of the rows of `columns`, each of which is a tap of an output, counted from
/// `first_output`. A GPU then has the whole batch's entries in flight at once.
template <class T>
struct FillColumns {
  using Element = T;
  using Sum = SumOf<T>;
  static constexpr int batch = 4;
  TapRows taps;
  Divisor by_taps;
  std::int64_t first_output;
  RowArray<const T> features;
  RowArray<T> columns;
  std::int64_t rows;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t item, Span span) const {
    const std::int64_t first = item * batch;
    std::int32_t entries[batch];
    for (int i = 0; i < batch; ++i) {
      std::int64_t output = lesser(first + i, rows - 1);
      const auto tap = static_cast<int>(by_taps.peel(output));
      entries[i] = taps.entry(tap, first_output + output);
    }
    for (int i = 0; i < batch; ++i) {
      auto sums = span.filled(Sum{0});
      taps.chains.for_each_source<Sum>(entries[i], [&](std::int64_t source, Sum weight) {
        span.read(features[source], [&](int c, Sum x) { sums.at[c] += x * weight; });
      });
      if (first + i < rows)
        span.template write<true>(columns[first + i], [&](int c) { return sums.at[c]; });
    }
  }
};

/// Row: a split. A depthwise filter's part of FilterGradientJob.
template <class T>
struct MultiplyPairs {
  using Element = T;
  using Sum = SumOf<T>;
  PairSplits pairs;
  RowArray<const T> features;
  RowArray<const T> gradient;
  RowArray<Sum> sums;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t index, Span span) const {
    const PairSplit split = pairs.split(static_cast<int>(index));
    auto total = span.filled(Sum{0});
    auto input = total;
    for (std::int64_t first = split.begin; first < split.end; first += split.step) {
      for (std::int64_t p = first; p < lesser<std::int64_t>(first + pairs.chunk, split.end); ++p) {
        const Pair pair = pairs.pair(p);
        span.read(features[pair.entry], [&](int c, Sum x) { input.at[c] = x; });
        span.read(gradient[pair.output], [&](int c, Sum g) { total.at[c] += input.at[c] * g; });
      }
    }
    span.write(sums[index], [&](int c) { return total.at[c]; });
  }
};

/// Row: an input channel of a tap. Adds that tap's splits, in order, into a filter of any strides.
template <class T>
struct AddSplits {
  using Element = SumOf<T>;
  using Sum = SumOf<T>;
  PairSplits pairs;
  RowArray<const Sum> sums;
  int rows_per_split;
  int in_channels;
  T* filter;
  std::int64_t tap_stride;
  std::int64_t in_stride;
  std::int64_t out_stride;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const auto tap = static_cast<int>(row / in_channels);
    const auto in = static_cast<int>(row - std::int64_t{tap} * in_channels);
    auto total = span.filled(Sum{0});
    const int end = pairs.first_split(tap + 1);
    // Loads come in batches, since there are too few work items to hide a GPU's latency.
    constexpr int batch = 8;
    for (std::int64_t first = pairs.first_split(tap); first < end; first += batch) {
      decltype(total) parts[batch];
      for (int i = 0; i < batch; ++i) {
        if (first + i >= end) continue;
        span.read(sums[(first + i) * rows_per_split + in],
                  [&](int c, Sum part) { parts[i].at[c] = part; });
      }
      for (int i = 0; i < batch; ++i) {
        if (first + i < end) span.each([&](int c) { total.at[c] += parts[i].at[c]; });
      }
    }
    T* target = filter + tap * tap_stride + in * in_stride;
    if (out_stride == 1) return span.write(target, [&](int c) { return total.at[c]; });
    span.each([&](int c) { target[(span.first + c) * out_stride] = static_cast<T>(total.at[c]); });
  }
};

}  // namespace pumice::detail
