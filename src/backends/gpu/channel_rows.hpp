#pragma once

// The common layers between convolutions. A few lanes hold a row in their registers, so that a norm
// reads it once, in whole vectors.

#include <bit>

#include "backends/gpu/channel_layers.hpp"

namespace pumice::detail::PUMICE_TARGET {

inline constexpr int most_row_lanes = 32;

/// Each row has `1 << lane_bits` lanes, and each lane up to `Count` vectors.
template <class T, int Width, int Count>
struct ChannelRows {
  template <class V>
  struct alignas(lesser<int>(sizeof(V) * Width, 16)) Values {
    V at[Width];
  };

  ChannelsJob job;
  int lane_bits;

  /// `Lanes` has `sum(value, lane_bits)`, which every item calls, `inverse_root(x)` and `gelu(x)`.
  template <class Lanes>
  PUMICE_HD PUMICE_IN_KERNEL void run(std::int64_t item, const Lanes& lanes) const {
    using Kind = Activation::Kind;
    const std::int64_t row = item >> lane_bits;
    const int lane = static_cast<int>(item) & ((1 << lane_bits) - 1);
    const auto channel = [&](int v) { return ((v << lane_bits) + lane) * Width; };
    const auto holds = [&](int v) { return row < job.rows && channel(v) < job.channels; };

    Values<T> source[Count] = {};
    Values<T> other[Count] = {};
    PUMICE_UNROLL
    for (int v = 0; v < Count; ++v) {
      if (!holds(v)) continue;
      source[v] = load<T>(job.source, row * job.source_stride + channel(v));
      if (job.other != nullptr) other[v] = load<T>(job.other, row * job.other_stride + channel(v));
    }
    const auto mean_of = [&](const auto& term) PUMICE_IN_KERNEL {
      float sum = 0;
      PUMICE_UNROLL
      for (int i = 0; i < Count * Width; ++i) {
        if (holds(i / Width)) sum += term(static_cast<float>(source[i / Width].at[i % Width]));
      }
      return lanes.sum(sum, lane_bits) / static_cast<float>(job.channels);
    };
    float mean = 0;
    float factor = 1;
    if (job.norm == RowNorm::standardize) {
      mean = mean_of([](float x) { return x; });
      factor = lanes.inverse_root(mean_of([&](float x) { return (x - mean) * (x - mean); }) +
                                  job.epsilon);
    }

    PUMICE_UNROLL
    for (int v = 0; v < Count; ++v) {
      if (!holds(v)) continue;
      Values<float> scale{};
      Values<float> bias{};
      if (job.scale != nullptr) scale = load<float>(job.scale, channel(v));
      if (job.bias != nullptr) bias = load<float>(job.bias, channel(v));
      Values<T> out;
      PUMICE_UNROLL
      for (int c = 0; c < Width; ++c) {
        float x = (static_cast<float>(source[v].at[c]) - mean) * factor;
        if (job.scale != nullptr) x *= scale.at[c];
        if (job.bias != nullptr) x += bias.at[c];
        if (job.other != nullptr) x = job.multiplies ? x * other[v].at[c] : x + other[v].at[c];
        if (job.activation.kind == Kind::relu) x = relu(x);
        if (sizeof(T) == 2 && job.activation.kind == Kind::gelu) x = lanes.gelu(x);
        out.at[c] = static_cast<T>(x);
      }
      *reinterpret_cast<Values<T>*>(static_cast<T*>(job.out) + row * job.out_stride + channel(v)) =
          out;
    }
  }

  template <class V>
  PUMICE_HD static Values<V> load(const void* values, std::int64_t first) {
    return *reinterpret_cast<const Values<V>*>(static_cast<const V*>(values) + first);
  }
};

/// False if the rows are too wide, or not whole vectors.
template <class T, int Width, class Launch>
bool try_channel_rows(const ChannelsJob& job, const Launch& launch) {
  const auto is_aligned = [](const void* pointer, std::int64_t stride, std::size_t bytes) {
    return (reinterpret_cast<std::uintptr_t>(pointer) | stride * sizeof(T)) % bytes == 0;
  };
  constexpr std::size_t bytes = Width * sizeof(T);
  const auto vectors = static_cast<unsigned>(job.channels / Width);
  if (job.channels % Width != 0 || vectors > 4 * most_row_lanes ||
      !is_aligned(job.source, job.source_stride, bytes) ||
      !is_aligned(job.out, job.out_stride, bytes) ||
      !is_aligned(job.other, job.other_stride, bytes) || !is_aligned(job.scale, 0, 16) ||
      !is_aligned(job.bias, 0, 16)) {
    return false;
  }
  const bool is_wide = vectors > 2 * most_row_lanes;
  const auto lane_bits = static_cast<int>(std::bit_width(ceil_div(vectors, is_wide ? 4U : 2U) - 1));
  if (is_wide) {
    launch(job.rows << lane_bits, ChannelRows<T, Width, 4>{job, lane_bits});
  } else {
    launch(job.rows << lane_bits, ChannelRows<T, Width, 2>{job, lane_bits});
  }
  return true;
}

/// Calls `launch(items, ChannelRows)` if the job suits one, and otherwise runs the plain kernels.
template <class Launch>
void run_channel_layers(const Stream& stream, const ChannelsJob& job, const Launch& launch) {
  using Kind = Activation::Kind;
  const Kind kind = job.activation.kind;
  const bool is_common = (job.norm == RowNorm::none || job.norm == RowNorm::standardize) &&
                         (job.other == nullptr || job.other_step == 1) &&
                         (kind == Kind::none || kind == Kind::relu ||
                          (kind == Kind::gelu && itemsize(job.dtype) == 2));
  visit_one_of<Float16, BFloat16, float>(job.dtype, [&]<class T>() {
    if (is_common &&
        (try_channel_rows<T, 16 / sizeof(T)>(job, launch) || try_channel_rows<T, 4>(job, launch))) {
      return;
    }
    run_plain_channel_layers(stream, job);
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
