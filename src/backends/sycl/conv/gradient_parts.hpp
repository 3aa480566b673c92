#pragma once

#include <pumice/kernel/walk.hpp>

#include "core/jobs/filter_gradient.hpp"

namespace pumice::detail::sycl_target {

/// A part of one split's sums: `rows` input channels by `columns` output channels.
template <class Sum>
struct GradientPart {
  static std::int64_t count(const FilterGradientJob& job, int most_rows, int most_columns) {
    return std::int64_t{job.pairs.count} * ceil_div(job.problem.in_channels, most_rows) *
           ceil_div(job.problem.out_channels, most_columns);
  }

  PUMICE_IN_KERNEL GradientPart(const FilterGradientJob& job, std::uint32_t index, int most_rows,
                                int most_columns)
      : stride(job.problem.out_channels) {
    const int in = job.problem.in_channels;
    const int out = job.problem.out_channels;
    const std::uint32_t across = ceil_div(out, most_columns);
    const std::uint32_t down = ceil_div(in, most_rows);
    const auto number = static_cast<int>(index / across / down);
    split = job.pairs.split(number);
    first_in = static_cast<int>(index / across % down) * most_rows;
    first_out = static_cast<int>(index % across) * most_columns;
    rows = lesser(most_rows, in - first_in);
    columns = lesser(most_columns, out - first_out);
    sums = static_cast<Sum*>(job.sums) + (std::int64_t{number} * in + first_in) * out + first_out;
  }

  PairSplit split;
  int first_in;
  int first_out;
  int rows;
  int columns;
  Sum* sums;
  std::int64_t stride;
};

}  // namespace pumice::detail::sycl_target
