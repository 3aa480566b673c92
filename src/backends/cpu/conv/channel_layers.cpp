// The layers between convolutions, a row at a time in float32.

#include <algorithm>
#include <cmath>

#include <pumice/tensor.hpp>

#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/channels.hpp"
#include "core/threads.hpp"
#include "kernels/launch.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/channel_layers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/conv/activations-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

/// The sum of `x - shift`, or of its squares.
template <bool Squares>
HWY_INLINE float sum_deviations(const float* x, int channels, float shift) {
  const FloatTag tag;
  constexpr int lanes = hn::MaxLanes(tag);
  Floats sums = hn::Zero(tag);
  for (int c = 0; c < channels; c += lanes) {
    const int rest = channels - c;
    const Floats shifts = hn::Set(tag, shift);
    const Floats terms = rest >= lanes
                             ? hn::Sub(hn::LoadU(tag, x + c), shifts)
                             : hn::IfThenElseZero(hn::FirstN(tag, rest),
                                                  hn::Sub(hn::LoadN(tag, x + c, rest), shifts));
    sums = Squares ? hn::MulAdd(terms, terms, sums) : hn::Add(sums, terms);
  }
  return hn::GetLane(hn::SumOfLanes(tag, sums));
}

/// Every norm is `(x - shift) * factor`.
struct RowStatistics {
  float shift = 0;
  float factor = 1;
};

HWY_INLINE RowStatistics measure(const ChannelsJob& job, const float* x) {
  const int channels = job.channels;
  switch (job.norm) {
    case RowNorm::none: break;
    case RowNorm::standardize: {
      const auto count = static_cast<float>(channels);
      const float mean = sum_deviations<false>(x, channels, 0) / count;
      return {mean, 1 / std::sqrt(sum_deviations<true>(x, channels, mean) / count + job.epsilon)};
    }
    case RowNorm::unit_length:
      return {0, 1 / std::fmax(std::sqrt(sum_deviations<true>(x, channels, 0)), job.epsilon)};
    case RowNorm::log_softmax: {
      const float largest = *std::max_element(x, x + channels);
      float sum = 0;
      for (int c = 0; c < channels; ++c) sum += std::exp(x[c] - largest);
      return {largest + std::log(sum), 1};
    }
  }
  return {};
}

/// `x` has room for a row.
template <class T>
void map_row(const ChannelsJob& job, std::int64_t row, float* HWY_RESTRICT x) {
  const int channels = job.channels;
  std::copy_n(static_cast<const T*>(job.source) + row * job.source_stride, channels, x);
  if (job.norm != RowNorm::none) {
    const auto [shift, factor] = measure(job, x);
    for (int c = 0; c < channels; ++c) x[c] = (x[c] - shift) * factor;
  }
  if (const float* scale = job.scale) {
    for (int c = 0; c < channels; ++c) x[c] *= scale[c];
  }
  if (const float* bias = job.bias) {
    for (int c = 0; c < channels; ++c) x[c] += bias[c];
  }
  if (job.other != nullptr) {
    const T* other = static_cast<const T*>(job.other) + row * job.other_stride;
    if (job.other_step == 1 && !job.multiplies) {
      for (int c = 0; c < channels; ++c) x[c] += other[c];
    } else {
      for (int c = 0; c < channels; ++c) {
        const float y = other[c * job.other_step];
        x[c] = job.multiplies ? x[c] * y : x[c] + y;
      }
    }
  }
  if (job.activation.kind != Activation::Kind::none) activate_row(job.activation, x, channels);
  T* out = static_cast<T*>(job.out) + row * job.out_stride;
  for (int c = 0; c < channels; ++c) out[c] = static_cast<T>(x[c]);
}

void map_rows(const ChannelsJob& job) {
  const std::int64_t task_rows = ceil_div(operations_per_range, job.channels);
  const std::int64_t tasks = ceil_div(job.rows, task_rows);
  const auto slots = static_cast<int>(std::min<std::int64_t>(num_threads(), tasks));
  // Far enough apart that no two threads share a cache line.
  const Tensor scratch = empty({slots, round_up(job.channels, 32) + 32}, DType::float32);
  visit_one_of<Float16, BFloat16, float>(job.dtype, [&]<class T>() HWY_ATTR {
    for_each_task(tasks, slots, [&](std::int64_t task, int slot) HWY_ATTR {
      float* x = scratch.data<float>() + slot * scratch.strides()[0];
      const std::int64_t end = std::min(job.rows, (task + 1) * task_rows);
      for (std::int64_t row = task * task_rows; row < end; ++row) map_row<T>(job, row, x);
    });
  });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(map_rows);

void run(const Stream& /*stream*/, const ChannelsJob& job) {
  HWY_DISPATCH_TABLE(map_rows)[loop_target().index](job);
}

}  // namespace pumice::detail::cpu_target
#endif
