#pragma once

#include <sycl/sycl.hpp>

#include "core/jobs/filter_gradient.hpp"

namespace pumice::detail::sycl_target {

/// Either contraction's job, with its features typed.
template <class T, class Job>
struct InputOperands {
  Job job;

  const T* input_row(std::int64_t row) const {
    return static_cast<const T*>(job.features) + row * job.feature_stride;
  }

  /// One channel of what a table's entry stands for.
  T input(std::int32_t entry, int channel) const {
    T sum = 0;
    add_input(entry, channel, 1, &sum);
    return sum;
  }

  void add_input(std::int32_t entry, int first_channel, int channels, T* sums) const {
    job.chains.template for_each_source<T>(entry, [&](std::int64_t row, T weight) {
      const T* values = input_row(row) + first_channel;
      for (int c = 0; c < channels; ++c) sums[c] += values[c] * weight;
    });
  }
};

template <class T>
struct ConvOperands : InputOperands<T, ConvJob> {
  using InputOperands<T, ConvJob>::job;

  /// [in channels, panel width].
  const T* weights(int tap, int panel) const {
    const FilterLayout& layout = job.variant.filter;
    const std::int64_t index = std::int64_t{tap} * layout.panels(job.problem.out_channels) + panel;
    return static_cast<const T*>(job.filter) + index * job.problem.in_channels * layout.panel;
  }

  void finish(std::int64_t row, int column, T sum) const {
    if (job.scale != nullptr) sum *= static_cast<const T*>(job.scale)[column];
    if (job.bias != nullptr) sum += static_cast<const T*>(job.bias)[column];
    if (job.residual != nullptr) {
      sum += static_cast<const T*>(job.residual)[row * job.residual_stride + column];
    }
    static_cast<T*>(job.out)[row * job.out_stride + column] = job.relu && sum < 0 ? T{0} : sum;
  }
};

template <class T>
struct GradientOperands : InputOperands<T, FilterGradientJob> {
  using InputOperands<T, FilterGradientJob>::job;

  /// A part of one share's sums: `rows` input channels by `columns` output channels.
  struct Tile {
    PairShare share;
    int first_in;
    int first_out;
    int rows;
    int columns;
    T* sums;
    std::int64_t stride;

    void store(int row, int column, T sum) const {
      if (row < rows && column < columns) sums[row * stride + column] = sum;
    }
  };

  std::int64_t tiles(int rows, int columns) const {
    return std::int64_t{job.pairs.count} * ceil_div(job.problem.in_channels, rows) *
           ceil_div(job.problem.out_channels, columns);
  }

  Tile tile(std::int64_t index, int rows, int columns) const {
    const int in = job.problem.in_channels;
    const int out = job.problem.out_channels;
    const int across = ceil_div(out, columns);
    const int down = ceil_div(in, rows);
    const std::int64_t share = index / across / down;
    const auto first_in = static_cast<int>(index / across % down * rows);
    const auto first_out = static_cast<int>(index % across * columns);
    return {job.pairs.share(static_cast<int>(share)),
            first_in,
            first_out,
            lesser(rows, in - first_in),
            lesser(columns, out - first_out),
            static_cast<T*>(job.sums) + (share * in + first_in) * out + first_out,
            out};
  }

  const T* gradient_row(Pair pair) const {
    return static_cast<const T*>(job.gradient) + pair.output * job.gradient_stride;
  }
};

}  // namespace pumice::detail::sycl_target
