// MixEdges on Highway. An output's edges are added into a row for each tap, all of which stay in
// cache. The rows that were reached are then moved out, side by side, and so are zero again.

#include <algorithm>
#include <array>

#include <pumice/tensor.hpp>

#include "core/threads.hpp"
#include "kernels/continuous/mixing.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/merge_edges.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr std::int64_t outputs_per_task = 64;

/// One thread's memory. Its sums and marks are zero between outputs.
template <class T>
struct TapSums {
  RowArray<T> sums;
  std::int32_t* is_reached;
  std::int32_t* reached_taps;
};

/// `Corners` is 1 for a place that is on a tap, and otherwise 8.
template <int Corners, class Tag, class T>
HWY_INLINE void add_edge(Tag tag, const MixEdges<T>& job, const Place<T>& place, const T* input,
                         const TapSums<T>& into) {
  std::array<std::int64_t, Corners> taps{};
  std::array<T, Corners> weights{place.weight};
  const std::array<std::int64_t, 3> strides{1, job.size[0], job.size[0] * job.size[1]};
  for (int axis = 0; axis < 3; ++axis) taps[0] += static_cast<int>(place.at[axis]) * strides[axis];
#pragma GCC unroll 3
  for (int axis = 0; 1 << axis < Corners; ++axis) {
    const T fraction = place.at[axis] - static_cast<T>(static_cast<int>(place.at[axis]));
    // A corner with no share falls on its neighbour, so it reaches no tap and stays in bounds.
    const std::int64_t step = strides[axis] & -std::int64_t{fraction > 0};
#pragma GCC unroll 4
    for (int lower = 0; lower < 1 << axis; ++lower) {
      taps[lower + (1 << axis)] = taps[lower] + step;
      weights[lower + (1 << axis)] = weights[lower] * fraction;
      weights[lower] *= 1 - fraction;
    }
  }
#pragma GCC unroll 8
  for (const std::int64_t tap : taps) into.is_reached[tap] = 1;
  for (std::int64_t c = 0; c < job.channels; c += hn::Lanes(tag)) {
    const auto values = hn::LoadU(tag, input + c);
#pragma GCC unroll 8
    for (int corner = 0; corner < Corners; ++corner) {
      T* sum = into.sums[taps[corner]] + c;
      hn::Store(hn::MulAdd(values, hn::Set(tag, weights[corner]), hn::Load(tag, sum)), tag, sum);
    }
  }
}

template <int Corners, class Tag, class T>
void merge_outputs(const MixEdges<T> job, std::int64_t begin, std::int64_t end,
                   const TapSums<T> scratch) {
  constexpr int prefetched_edges = 8;
  const Tag tag;
  const int taps = job.size[0] * job.size[1] * job.size[2];
  const std::int64_t last_edge = job.splits[end] - 1;
  auto next_row = static_cast<std::int32_t>(begin * taps);
  for (std::int64_t output = begin; output < end; ++output) {
    for (std::int64_t e = job.splits[output], stop = job.splits[output + 1]; e < stop; ++e) {
      __builtin_prefetch(job.features[job.sources[std::min(e + prefetched_edges, last_edge)]]);
      add_edge<Corners>(tag, job, job.places[e], job.features[job.sources[e]], scratch);
    }
    // Without branches, which could not be predicted.
    int reached = 0;
    for (int tap = 0; tap < taps; ++tap) {
      job.table.at(tap, output) = -1;
      scratch.reached_taps[reached] = tap;
      reached += scratch.is_reached[tap];
    }
    for (int i = 0; i < reached; ++i, ++next_row) {
      const int tap = scratch.reached_taps[i];
      job.table.at(tap, output) = next_row;
      scratch.is_reached[tap] = 0;
      for (std::int64_t c = 0; c < job.channels; c += hn::Lanes(tag)) {
        hn::Store(hn::Load(tag, scratch.sums[tap] + c), tag, job.mixed[next_row] + c);
        hn::Store(hn::Zero(tag), tag, scratch.sums[tap] + c);
      }
    }
  }
}

template <class Tag, class T>
void merge_in_vectors(const MixEdges<T>& job, std::int64_t outputs) {
  const auto merge = job.is_on_taps ? merge_outputs<1, Tag, T> : merge_outputs<8, Tag, T>;
  const std::int64_t tasks = ceil_div(outputs, outputs_per_task);
  const std::int64_t slots = std::min<std::int64_t>(num_threads(), tasks);
  // With room to spare, so that no two threads share a cache line.
  const std::int64_t taps = round_up(job.size[0] * job.size[1] * job.size[2], 16) + 16;
  const Tensor sums = zeros({slots, taps, job.channels}, dtype_of<T>());
  const Tensor marks = zeros({slots, 2, taps}, DType::int32);
  for_each_task(tasks, static_cast<int>(slots), [&](std::int64_t task, int slot) {
    std::int32_t* own_marks = marks.data<std::int32_t>() + slot * marks.strides()[0];
    merge(job, task * outputs_per_task, std::min((task + 1) * outputs_per_task, outputs),
          {{sums.data<T>() + slot * sums.strides()[0], job.channels}, own_marks, own_marks + taps});
  });
}

template <class T>
void merge_as(const MixEdges<T>& job, std::int64_t outputs) {
  using Whole = hn::ScalableTag<T>;
  if (job.channels % hn::MaxLanes(Whole()) == 0) return merge_in_vectors<Whole>(job, outputs);
  merge_in_vectors<hn::CappedTag<T, merged_channel_multiple>>(job, outputs);
}

void merge_floats(const MixEdges<float>& job, std::int64_t outputs) { merge_as(job, outputs); }
void merge_doubles(const MixEdges<double>& job, std::int64_t outputs) { merge_as(job, outputs); }

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail {
namespace cpu_target {
HWY_EXPORT(merge_floats);
HWY_EXPORT(merge_doubles);
}  // namespace cpu_target

void merge_edges(const MixEdges<float>& job, std::int64_t outputs) {
  cpu_target::HWY_DISPATCH_TABLE(merge_floats)[loop_target().index](job, outputs);
}

void merge_edges(const MixEdges<double>& job, std::int64_t outputs) {
  cpu_target::HWY_DISPATCH_TABLE(merge_doubles)[loop_target().index](job, outputs);
}

}  // namespace pumice::detail
#endif
