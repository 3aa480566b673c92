#pragma once

// The layers between convolutions, for any rows on any device.

#include <cmath>

#include <pumice/tensor.hpp>

#include "core/elements.hpp"
#include "core/formulas/activations.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/channels.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// Every norm is `(x - shift) * factor`. This finds the two for one row.
template <class T>
struct MeasureRow {
  ChannelsJob job;
  float* statistics;

  PUMICE_HD void operator()(std::int64_t row) const {
    const T* x = static_cast<const T*>(job.source) + row * job.source_stride;
    const auto count = static_cast<float>(job.channels);
    float shift = 0;
    float factor = 1;
    float sum = 0;
    if (job.norm == RowNorm::log_softmax) {
      shift = x[0];
      for (int i = 1; i < job.channels; ++i) shift = std::fmax(shift, static_cast<float>(x[i]));
      for (int i = 0; i < job.channels; ++i) sum += std::exp(static_cast<float>(x[i]) - shift);
      shift += std::log(sum);
    } else {
      if (job.norm == RowNorm::standardize) {
        for (int i = 0; i < job.channels; ++i) shift += static_cast<float>(x[i]);
        shift /= count;
      }
      for (int i = 0; i < job.channels; ++i) {
        const float deviation = static_cast<float>(x[i]) - shift;
        sum += deviation * deviation;
      }
      factor = 1 / (job.norm == RowNorm::standardize ? std::sqrt(sum / count + job.epsilon)
                                                     : std::fmax(std::sqrt(sum), job.epsilon));
    }
    statistics[2 * row] = shift;
    statistics[2 * row + 1] = factor;
  }
};

/// An item is a short run of one row's channels, which spreads the cost of finding the row.
template <class T>
struct MapChannels {
  static constexpr int run_length = 8;

  ChannelsJob job;
  const float* statistics;
  int runs_per_row;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t row = item / runs_per_row;
    const int first = static_cast<int>(item - row * runs_per_row) * run_length;
    const int end = first + run_length < job.channels ? first + run_length : job.channels;
    const T* source = static_cast<const T*>(job.source) + row * job.source_stride;
    T* out = static_cast<T*>(job.out) + row * job.out_stride;
    for (int i = first; i < end; ++i) {
      float x = source[i];
      if (job.norm != RowNorm::none) x = (x - statistics[2 * row]) * statistics[2 * row + 1];
      if (job.scale != nullptr) x *= job.scale[i];
      if (job.bias != nullptr) x += job.bias[i];
      if (job.other != nullptr) {
        const float y =
            static_cast<const T*>(job.other)[row * job.other_stride + i * job.other_step];
        x = job.multiplies ? x * y : x + y;
      }
      out[i] = static_cast<T>(activate(job.activation, x));
    }
  }
};

inline void run_plain_channel_layers(const Stream& stream, const ChannelsJob& job) {
  const std::int64_t measured = job.norm == RowNorm::none ? 0 : job.rows;
  const Tensor scratch = empty({measured, 2}, DType::float32, stream.device());
  auto* statistics = scratch.data<float>();
  visit_one_of<Float16, BFloat16, float>(job.dtype, [&]<class T>() {
    const int runs = ceil_div(job.channels, MapChannels<T>::run_length);
    launch(stream, measured, MeasureRow<T>{job, statistics});
    launch(stream, job.rows * runs, MapChannels<T>{job, statistics, runs});
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
