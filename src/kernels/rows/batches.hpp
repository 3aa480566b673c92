#pragma once

// Between rows and whole batches: global pooling and dense grids.

#include "core/integer_math.hpp"
#include "kernels/geometry/cell.hpp"
#include "kernels/rows/channels.hpp"

namespace pumice::detail {

/// Positions in a list that holds each batch's items in turn. Without splits, each has `size`.
struct BatchRanges {
  const std::int64_t* splits;
  std::int64_t size;

  PUMICE_HD std::int64_t begin(std::int64_t batch) const {
    return splits != nullptr ? splits[batch] : batch * size;
  }
  PUMICE_HD std::int64_t count(std::int64_t batch) const { return begin(batch + 1) - begin(batch); }
};

/// Row: one of a batch's `parts`. A second pass over the parts, in `Sum`, finishes the job.
template <class T>
struct PoolParts {
  using Element = T;
  using Sum = SumOf<T>;
  BatchRanges ranges;
  int parts;
  const std::int32_t* order;  ///< The row at each position. Null if they are in order.
  RowArray<const T> features;
  RowArray<Sum> out;
  /// Set for a maximum, which writes the row that holds each value, or -1.
  RowArray<std::int32_t> winners{};
  /// Set in a maximum's second pass.
  RowArray<const std::int32_t> earlier_winners{};
  /// Set in an average's second pass.
  const std::int64_t* counted_splits = nullptr;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t item, Span span) const {
    const std::int64_t batch = item / parts;
    const std::int64_t length = ceil_div(ranges.count(batch), parts);
    const std::int64_t begin = ranges.begin(batch) + (item - batch * parts) * length;
    const std::int64_t end = lesser(begin + length, ranges.begin(batch + 1));
    auto values = span.filled(Sum{0});
    auto holder = span.filled(std::int32_t{-1});
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t row = order != nullptr ? order[i] : i;
      if (winners.values == nullptr) {
        span.read(features[row], [&](int c, Sum x) { values.at[c] += x; });
        continue;
      }
      span.read(features[row], [&](int c, Sum x) {
        const std::int32_t candidate = earlier_winners.values != nullptr
                                           ? earlier_winners[row][span.first + c]
                                           : static_cast<std::int32_t>(row);
        if (candidate < 0 || (holder.at[c] >= 0 && !beats(x, values.at[c]))) return;
        values.at[c] = x;
        holder.at[c] = candidate;
      });
    }
    const std::int64_t count =
        greater<std::int64_t>(BatchRanges{counted_splits, 1}.count(batch), 1);
    span.write(out[item], [&](int c) { return values.at[c] / static_cast<Sum>(count); });
    if (winners.values != nullptr) span.write(winners[item], [&](int c) { return holder.at[c]; });
  }
};

/// Row: an input of a global pool. Gives it its part of its batch's gradient.
template <class T>
struct SpreadBatches {
  using Element = T;
  using Sum = SumOf<T>;
  CellArray cells;
  RowArray<const T> gradient;
  RowArray<const std::int32_t> winners;  ///< Set for a maximum.
  const std::int64_t* counted_splits;    ///< Set for an average.
  RowArray<T> out;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const std::int64_t batch = cells.values[row * cells.columns];
    const auto count = static_cast<Sum>(BatchRanges{counted_splits, 1}.count(batch));
    span.write(out[row], [&](int c) {
      const bool lost = winners.values != nullptr && winners[batch][span.first + c] != row;
      return lost ? Sum{0} : static_cast<Sum>(gradient[batch][span.first + c]) / count;
    });
  }
};

/// Row: a voxel. Copies it to or from its cell of a dense grid of any strides.
template <class T>
struct MoveDense {
  using Element = T;
  CellArray cells;
  /// The first row at each row's coordinate. Null if that is the row itself.
  const std::int32_t* first_rows;
  T* dense;
  std::int64_t cell_stride[max_columns];
  std::int64_t channel_stride;
  RowArray<T> features;
  bool into_dense;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const Cell cell = cells.load(row);
    T* site = dense + span.first * channel_stride;
    for (int c = 0; c < max_columns; ++c) site += cell.column[c] * cell_stride[c];
    const bool counts = first_rows == nullptr || first_rows[row] == row;
    if (!into_dense) {
      span.write(features[row], [&](int c) { return counts ? site[c * channel_stride] : T{}; });
    } else if (counts) {
      span.read(features[row], [&](int c, T value) { site[c * channel_stride] = value; });
    }
  }
};

/// Row: a cell of a dense grid, with one span. Writes 1 if some channel is not zero, else 0.
template <class T>
struct FlagOccupied {
  using Element = T;
  RowArray<const T> cells;
  int channels;
  std::int32_t* flags;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span /*span*/) const {
    int c = 0;
    while (c < channels && static_cast<SumOf<T>>(cells[row][c]) == 0) ++c;
    flags[row] = c < channels ? 1 : 0;
  }
};

}  // namespace pumice::detail
