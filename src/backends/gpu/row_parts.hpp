#pragma once

#include "kernels/launch.hpp"
#include "kernels/rows/job.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// The first step of a RowSumJob. A group of `Items` has an item for each of `spans` spans in each
/// of `lanes` rows, and `count` groups share the rows of the same spans.
template <class Functor, int Items>
struct RowParts {
  using Sum = typename Functor::Sum;
  static constexpr int width = span_width<typename Functor::Element>;
  static constexpr int most_spans = Items / 16;
  /// The rows that an item has in flight.
  static constexpr int batch = requires(Functor given) { given.gradient; } ? 4 : 8;
  /// Padded, so that neighbouring items store to different banks.
  static constexpr int pitch = 2 * width + 1;

  struct Local {
    Sum totals[Items * pitch];
  };

  RowParts(const Functor& given, const RowSumJob& job)
      : functor(given), rows(job.rows), channels(job.channels), sums(static_cast<Sum*>(job.parts)) {
    const int all_spans = ceil_div(channels, width);
    const int columns = ceil_div(all_spans, most_spans);
    spans = ceil_div(all_spans, columns);
    lanes = Items / spans;
    count = static_cast<int>(lesser<std::int64_t>(ceil_div(rows, batch * lanes),
                                                  greater(RowSumJob::most_parts / columns, 1)));
  }

  int groups() const { return count * ceil_div(channels, spans * width); }

  /// Rows count from the last, so that the cache still holds the first ones read, and then those
  /// that the next kernel starts with.
  PUMICE_HD PUMICE_IN_KERNEL void sum_lane(int group, int item, Local& local) const {
    const int lane = item / spans;
    const int start = first_channel(group) + item % spans * width;
    if (lane >= lanes || start >= channels) return;
    const Channels<width> span{start, lesser(int{width}, channels - start)};
    // Summing the zeros past a span's end costs less than testing for it.
    const Channels<width> whole{0, width};
    const auto constants = functor.constants(span);
    auto first = whole.filled(Sum{0});
    auto second = first;
    const std::int64_t step = count * lanes;
    for (std::int64_t row = group % count * lanes + lane; row < rows; row += batch * step) {
      decltype(functor.load(row, span)) loaded[batch];
      PUMICE_UNROLL
      for (int i = 0; i < batch; ++i) {
        loaded[i] = functor.load(greater<std::int64_t>(rows - 1 - row - i * step, 0), span);
      }
      PUMICE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (row + i * step >= rows) break;
        whole.each([&](int c) { functor.add(loaded[i], constants, c, first.at[c], second.at[c]); });
      }
    }
    span.each([&](int c) {
      local.totals[item * pitch + 2 * c] = first.at[c];
      local.totals[item * pitch + 2 * c + 1] = second.at[c];
    });
  }

  /// Once every item of the group has summed its lane, writes the group's part.
  PUMICE_HD PUMICE_IN_KERNEL void add_lanes(int group, int item, const Local& local) const {
    if (item >= 2 * lesser(spans * width, channels - first_channel(group))) return;
    const Sum* column = local.totals + item / (2 * width) * pitch + item % (2 * width);
    Sum total = 0;
    for (int i = 0; i < lanes; ++i) total += column[i * spans * pitch];
    sums[2 * (group % count * channels + first_channel(group)) + item] = total;
  }

  PUMICE_HD int first_channel(int group) const { return group / count * spans * width; }

  Functor functor;
  std::int64_t rows;
  int channels;
  Sum* sums;  ///< [count, channels, 2]
  int spans;
  int lanes;
  int count;
};

}  // namespace pumice::detail::PUMICE_TARGET
