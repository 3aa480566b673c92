#pragma once

// Each work item sums one part of the rows for a span of channels. A second launch adds the parts.

#include "kernels/launch.hpp"
#include "kernels/rows/job.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// Rows are added in runs, and then the runs, which keeps long sums accurate.
inline constexpr int run_rows = 64;

template <class Functor>
struct SumParts {
  using Sum = typename Functor::Sum;
  static constexpr int width = span_width<typename Functor::Element>;
  Functor functor;
  std::int64_t rows;
  std::int64_t part_rows;
  int channels;
  Sum* parts;

  PUMICE_HD void operator()(std::int64_t item) const {
    const int spans = ceil_div(channels, width);
    const std::int64_t part = item / spans;
    const int start = static_cast<int>(item - part * spans) * width;
    const Channels<width, false> span{start, lesser(int{width}, channels - start)};
    const auto constants = functor.constants(span);
    Sum* totals = parts + 2 * (part * channels + start);
    span.each([&](int c) { totals[2 * c] = totals[2 * c + 1] = 0; });
    const std::int64_t end = lesser(rows, (part + 1) * part_rows);
    for (std::int64_t run = part * part_rows; run < end; run += run_rows) {
      auto first = span.filled(Sum{0});
      auto second = span.filled(Sum{0});
      for (std::int64_t row = run; row < lesser(run + run_rows, end); ++row) {
        const auto loaded = functor.load(row, span);
        span.each([&](int c) { functor.add(loaded, constants, c, first.at[c], second.at[c]); });
      }
      span.each([&](int c) {
        totals[2 * c] += first.at[c];
        totals[2 * c + 1] += second.at[c];
      });
    }
  }
};

template <class Functor>
struct AddParts {
  using Sum = typename Functor::Sum;
  Functor functor;
  std::int64_t count;
  int channels;
  const Sum* parts;

  PUMICE_HD void operator()(std::int64_t channel) const {
    Sum first = 0;
    Sum second = 0;
    for (std::int64_t part = 0; part < count; ++part) {
      first += parts[2 * (part * channels + channel)];
      second += parts[2 * (part * channels + channel) + 1];
    }
    functor.finish(static_cast<int>(channel), first, second);
  }
};

inline void sum_rows_in_parts(const Stream& stream, const RowSumJob& job) {
  const std::int64_t part_rows = round_up(ceil_div(job.rows, RowSumJob::most_parts), run_rows);
  const std::int64_t count = ceil_div(job.rows, part_rows);
  std::visit(
      [&]<class Functor>(const Functor& functor) {
        constexpr int width = SumParts<Functor>::width;
        auto* parts = static_cast<typename Functor::Sum*>(job.parts);
        launch(stream, count * ceil_div(job.channels, width),
               SumParts<Functor>{functor, job.rows, part_rows, job.channels, parts},
               part_rows * lesser(width, job.channels));
        launch(stream, job.channels, AddParts<Functor>{functor, count, job.channels, parts}, count);
      },
      job.functor);
}

}  // namespace pumice::detail::PUMICE_TARGET
