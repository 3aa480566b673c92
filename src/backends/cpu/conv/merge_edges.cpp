// MixEdges on Highway. An output's edges are added into a row for each tap, all of which stay in
// cache. The rows that were reached are then moved out, side by side, and so are zero again.

#include <algorithm>
#include <bit>
#include <cstring>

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

/// Taps are marked in words of so many.
constexpr int word_taps = 64;

/// The taps and weights of the corners of a batch of edges. `Count` is 1 for places that are on
/// taps, and otherwise 8.
template <int Count, class T>
struct Corners {
  static constexpr int batch = 64;
  std::int32_t taps[Count][batch];
  T weights[Count][batch];

  /// In a loop that the compiler vectorises. A corner that has no share goes to a spare tap of its
  /// own, from `spare` on, so that it reaches no real one and waits for no other corner.
  void find(const Place<T>* HWY_RESTRICT places, int edges, int width, int height, int spare) {
    for (int e = 0; e < edges; ++e) {
      const Xyz<T> place{places[e].x, places[e].y, places[e].z};
      const T weight = places[e].weight;
      const Xyz<int> low{static_cast<int>(place.x), static_cast<int>(place.y),
                         static_cast<int>(place.z)};
      const Xyz<T> past{place.x - static_cast<T>(low.x), place.y - static_cast<T>(low.y),
                        place.z - static_cast<T>(low.z)};
      const int lowest = (low.z * height + low.y) * width + low.x;
      const int between = int{past.x > 0} + 2 * int{past.y > 0} + 4 * int{past.z > 0};
#pragma GCC unroll 8
      for (int corner = 0; corner < Count; ++corner) {
        const Xyz<int> up{corner % 2, corner / 2 % 2, corner / 4};
        const int tap = lowest + (up.z * height + up.y) * width + up.x;
        taps[corner][e] = (between & corner) == corner ? tap : spare + corner;
        weights[corner][e] = weight * (up.z != 0 ? past.z : 1 - past.z) *
                             (up.y != 0 ? past.y : 1 - past.y) * (up.x != 0 ? past.x : 1 - past.x);
      }
    }
  }
};

/// One thread's sums, with a mark for each tap that has been reached. Both are zero between
/// outputs, but for the spare taps.
template <class Tag, bool IsOneVector>
struct TapSums {
  using T = hn::TFromD<Tag>;
  T* sums;
  std::int64_t stride;
  std::uint8_t* marks;

  /// A constant for narrow layers, which would spend half their time on addresses and loops.
  HWY_INLINE std::int64_t channels() const { return IsOneVector ? hn::MaxLanes(Tag()) : stride; }
  HWY_INLINE T* row(std::int64_t tap) const { return sums + tap * channels(); }

  template <int Count>
  HWY_INLINE void add(const Corners<Count, T>& corners, int edge, const T* input) const {
    const Tag tag;
    T* targets[Count];
    hn::Vec<Tag> weights[Count];
#pragma GCC unroll 8
    for (int corner = 0; corner < Count; ++corner) {
      const std::int64_t tap = corners.taps[corner][edge];
      targets[corner] = row(tap);
      weights[corner] = hn::Set(tag, corners.weights[corner][edge]);
      marks[tap] = 1;
    }
    for (std::int64_t c = 0; c < channels(); c += hn::Lanes(tag)) {
      const auto values = hn::LoadU(tag, input + c);
#pragma GCC unroll 8
      for (int corner = 0; corner < Count; ++corner) {
        T* sum = targets[corner] + c;
        hn::Store(hn::MulAdd(values, weights[corner], hn::Load(tag, sum)), tag, sum);
      }
    }
  }

  /// A bit for each mark in the word that starts at `first`, which is cleared.
  HWY_INLINE std::uint64_t take_marks(int first) const {
    const hn::CappedTag<std::uint8_t, word_taps> tag;
    std::uint8_t bits[2 * word_taps / 8];
    for (std::size_t i = 0; i < word_taps; i += hn::Lanes(tag)) {
      hn::StoreMaskBits(tag, hn::Ne(hn::Load(tag, marks + first + i), hn::Zero(tag)), bits + i / 8);
      hn::Store(hn::Zero(tag), tag, marks + first + i);
    }
    std::uint64_t word = 0;
    std::memcpy(&word, bits, sizeof(word));
    return word;
  }

  HWY_INLINE void move(int tap, T* target) const {
    const Tag tag;
    for (std::int64_t c = 0; c < channels(); c += hn::Lanes(tag)) {
      hn::Store(hn::Load(tag, row(tap) + c), tag, target + c);
      hn::Store(hn::Zero(tag), tag, row(tap) + c);
    }
  }
};

template <int Count, class Sums, class T>
void merge_outputs(const MixEdges<T> job, std::int64_t begin, std::int64_t end,
                   const Sums scratch) {
  constexpr int prefetched_edges = 8;
  const int taps = job.size[0] * job.size[1] * job.size[2];
  const std::int64_t last_edge = job.splits[end] - 1;
  for (int tap = 0; tap < taps; ++tap) std::fill_n(&job.table.at(tap, begin), end - begin, -1);

  Corners<Count, T> corners;
  int in_batch = corners.batch;
  auto next_row = static_cast<std::int32_t>(begin * taps);
  for (std::int64_t output = begin; output < end; ++output) {
    for (std::int64_t e = job.splits[output], stop = job.splits[output + 1]; e < stop; ++e) {
      if (in_batch == corners.batch) {
        const auto edges = static_cast<int>(lesser<std::int64_t>(last_edge + 1 - e, corners.batch));
        Place<T> gathered[Corners<Count, T>::batch];
        const bool gathers = job.place_order != nullptr;
        for (int i = 0; gathers && i < edges; ++i) gathered[i] = job.place_of(e + i);
        corners.find(gathers ? gathered : job.places + e, edges, job.size[0], job.size[1],
                     round_up(taps, word_taps));
        in_batch = 0;
      }
      __builtin_prefetch(job.features[job.sources[std::min(e + prefetched_edges, last_edge)]]);
      scratch.add(corners, in_batch++, job.features[job.sources[e]]);
    }
    for (int first = 0; first < taps; first += word_taps) {
      for (std::uint64_t marks = scratch.take_marks(first); marks != 0; marks &= marks - 1) {
        const int tap = first + std::countr_zero(marks);
        job.table.at(tap, output) = next_row;
        scratch.move(tap, job.mixed[next_row++]);
      }
    }
  }
}

template <class Sums, class T>
void merge_with(const MixEdges<T>& job, std::int64_t outputs) {
  const auto merge = job.is_on_taps ? merge_outputs<1, Sums, T> : merge_outputs<8, Sums, T>;
  const std::int64_t tasks = ceil_div(outputs, outputs_per_task);
  const std::int64_t slots = std::min<std::int64_t>(num_threads(), tasks);
  const std::int64_t taps = round_up(job.size[0] * job.size[1] * job.size[2], word_taps);
  const Tensor sums = zeros({slots, taps + 8, job.channels}, dtype_of<T>());
  const Tensor marks = zeros({slots, taps + word_taps}, DType::uint8);
  for_each_task(tasks, static_cast<int>(slots), [&](std::int64_t task, int slot) {
    merge(job, task * outputs_per_task, std::min((task + 1) * outputs_per_task, outputs),
          {sums.data<T>() + slot * sums.strides()[0], job.channels,
           marks.data<std::uint8_t>() + slot * marks.strides()[0]});
  });
}

template <class Tag, class T>
void merge_in_vectors(const MixEdges<T>& job, std::int64_t outputs) {
  if (job.channels == hn::MaxLanes(Tag())) return merge_with<TapSums<Tag, true>>(job, outputs);
  merge_with<TapSums<Tag, false>>(job, outputs);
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
