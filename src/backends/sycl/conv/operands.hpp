#pragma once

// How the kernels for CPU devices read and write.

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

}  // namespace pumice::detail::sycl_target
