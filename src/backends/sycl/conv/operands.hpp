#pragma once

#include "backends/sycl/vectors.hpp"
#include "core/formulas/activations.hpp"
#include "core/jobs/filter_gradient.hpp"

namespace pumice::detail::sycl_target {

/// Either contraction's job, with its features typed.
template <class T, class Job>
struct InputOperands {
  Job job;

  const T* input_row(std::int64_t row) const {
    return static_cast<const T*>(job.features) + row * job.feature_stride;
  }

  /// A run of channels of what a table's entry stands for. Those past `count` are zero.
  template <int lanes>
  PUMICE_IN_KERNEL Vector<T, lanes> input(std::int32_t entry, int channel, int count) const {
    Vector<T, lanes> sum = 0;
    job.chains.template for_each_source<T>(entry, [&](std::int64_t row, T weight) PUMICE_IN_KERNEL {
      sum += Run<T, lanes>::load(input_row(row) + channel, count) * weight;
    });
    return sum;
  }

  /// The same for each `entry_of(pass)`, from rows of whole, aligned vectors. Without chains, all
  /// the loads are in flight at once.
  template <int passes, class EntryOf>
  PUMICE_IN_KERNEL void gather(Vector<T> (&to)[passes], int channel,
                               const EntryOf& entry_of) const {
    const auto load = [&](std::int64_t row) PUMICE_IN_KERNEL {
      return *reinterpret_cast<const Vector<T>*>(input_row(row) + channel);
    };
#pragma unroll
    for (Vector<T>& vector : to) vector = 0;
    if (job.chains.links == nullptr) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        if (entry_of(pass) >= 0) to[pass] = load(entry_of(pass));
      }
      return;
    }
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      job.chains.template for_each_source<T>(
          entry_of(pass),
          [&](std::int64_t row, T weight) PUMICE_IN_KERNEL { to[pass] += load(row) * weight; });
    }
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

  /// Applies the epilogue, but for a rare activation, to a run of columns, and stores it. The run
  /// may cross the last column.
  template <int lanes>
  PUMICE_IN_KERNEL void finish(std::int64_t row, int column, Vector<T, lanes> sums) const {
    const Epilogue& epilogue = job.epilogue;
    const int count = job.problem.out_channels - column;
    const auto load = [&](const void* values, std::int64_t offset) PUMICE_IN_KERNEL {
      return Run<T, lanes>::load(static_cast<const T*>(values) + offset + column, count);
    };
    if (epilogue.scale != nullptr) sums *= load(epilogue.scale, 0);
    if (epilogue.bias != nullptr) sums += load(epilogue.bias, 0);
    if (epilogue.residual != nullptr)
      sums += load(epilogue.residual, row * epilogue.residual_stride);
    const Vector<T, lanes> zeros = 0;
    if (epilogue.has_relu()) sums = sums < zeros ? zeros : sums;
    Run<T, lanes>::store(static_cast<T*>(job.out) + row * job.out_stride + column, count, sums);
  }

  /// Applies a rare activation to columns that this work-item has finished. A rolled loop after the
  /// stores keeps the formulas out of the unrolled code, which the device compiles at first use.
  PUMICE_IN_KERNEL void activate_stored(std::int64_t row, int column, int columns) const {
    T* out = static_cast<T*>(job.out) + row * job.out_stride;
    const int end = lesser(column + columns, job.problem.out_channels);
#pragma unroll 1
    for (; column < end; ++column) out[column] = activate(job.epilogue.activation, out[column]);
  }
};

template <class T>
struct GradientOperands : InputOperands<T, FilterGradientJob> {
  using InputOperands<T, FilterGradientJob>::job;

  /// A part of one split's sums: `rows` input channels by `columns` output channels.
  struct Part {
    PairSplit split;
    int first_in;
    int first_out;
    int rows;
    int columns;
    T* sums;
    std::int64_t stride;
  };

  std::int64_t parts(int rows, int columns) const {
    return std::int64_t{job.pairs.count} * ceil_div(job.problem.in_channels, rows) *
           ceil_div(job.problem.out_channels, columns);
  }

  PUMICE_IN_KERNEL Part part(std::int64_t index, int rows, int columns) const {
    const int in = job.problem.in_channels;
    const int out = job.problem.out_channels;
    const int across = ceil_div(out, columns);
    const int down = ceil_div(in, rows);
    const std::int64_t split = index / across / down;
    const auto first_in = static_cast<int>(index / across % down * rows);
    const auto first_out = static_cast<int>(index % across * columns);
    return {job.pairs.split(static_cast<int>(split)),
            first_in,
            first_out,
            lesser(rows, in - first_in),
            lesser(columns, out - first_out),
            static_cast<T*>(job.sums) + (split * in + first_in) * out + first_out,
            out};
  }

  const T* gradient_row(Pair pair) const {
    return static_cast<const T*>(job.gradient) + pair.output * job.gradient_stride;
  }
};

}  // namespace pumice::detail::sycl_target
