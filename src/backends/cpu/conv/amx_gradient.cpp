// The filter gradient on AMX. A task is a split. For each chunk of pairs it gathers the gradient's
// rows two by two, and the features' transposed, and adds their product to the split's sums.

#include <cstring>

#include <pumice/tensor.hpp>

#include "backends/cpu/conv/amx.hpp"
#include "core/threads.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/amx_gradient.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/conv/conv_block-inl.hpp"

#if HWY_TARGET == HWY_AVX3
#include "backends/cpu/conv/amx_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

// Two rows of factors are paired without shuffles if their even channels are taken apart from the
// odd ones. So the sums have each span's even channels first, on both axes.
HWY_INLINE __m512i pair_even(__m512i first, __m512i second) {
  return _mm512_mask_blend_epi16(0xaaaaaaaa, first, _mm512_slli_epi32(second, 16));
}
HWY_INLINE __m512i pair_odd(__m512i first, __m512i second) {
  return _mm512_mask_blend_epi16(0xaaaaaaaa, _mm512_srli_epi32(first, 16), second);
}

/// Takes the lanes of one half of both in turn.
template <int Half>
HWY_INLINE __m512i zip(__m512i a, __m512i b) {
  const __m512i lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  return _mm512_permutex2var_epi32(a, _mm512_add_epi32(lanes, _mm512_set1_epi32(8 * Half)), b);
}

/// Transposes a tile of 32-bit elements in place.
HWY_INLINE void transpose_tile(BFloat16* tile) {
  __m512i rows[tile_rows];
#pragma GCC unroll 16
  for (int r = 0; r < tile_rows; ++r) rows[r] = _mm512_load_si512(tile + r * tile_span);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i zipped[tile_rows];
#pragma GCC unroll 8
    for (int r = 0; r < tile_rows; r += 2) {
      zipped[r] = zip<0>(rows[r / 2], rows[r / 2 + tile_rows / 2]);
      zipped[r + 1] = zip<1>(rows[r / 2], rows[r / 2 + tile_rows / 2]);
    }
#pragma GCC unroll 16
    for (int r = 0; r < tile_rows; ++r) rows[r] = zipped[r];
  }
#pragma GCC unroll 16
  for (int r = 0; r < tile_rows; ++r) _mm512_store_si512(tile + r * tile_span, rows[r]);
}

class TileSums {
 public:
  static constexpr int most_steps = amx_chunk_pairs / tile_span;

  static std::int64_t scratch_size(const ConvProblem& problem) {
    const std::int64_t in = ceil_div(problem.in_channels, tile_span);
    const std::int64_t out = ceil_div(problem.out_channels, tile_span);
    return (in * out + (in + out) * most_steps / 2) * tile_square +
           EntryRows::scratch_size(problem.in_channels);
  }

  TileSums(const FilterGradientJob& job, float* scratch)
      : job_(job),
        in_spans_(ceil_div(job.problem.in_channels, tile_span)),
        out_spans_(ceil_div(job.problem.out_channels, tile_span)),
        sums_(scratch),
        left_(reinterpret_cast<BFloat16*>(sums_ + in_spans_ * out_spans_ * tile_square)),
        right_(left_ + in_spans_ * most_steps * tile_square),
        inputs_({static_cast<const BFloat16*>(job.features), job.feature_stride},
                job.problem.in_channels, job.chains,
                reinterpret_cast<float*>(right_ + out_spans_ * most_steps * tile_square)) {}

  void run(int index) {
    const PairSplit split = job_.pairs.split(index);
    if (split.step == 0) return;
    const Tiles tiles;
    std::memset(sums_, 0, sizeof(float) * in_spans_ * out_spans_ * tile_square);
    for (std::int64_t first = split.begin; first < split.end; first += split.step) {
      const int pairs =
          static_cast<int>(std::min<std::int64_t>(amx_chunk_pairs, split.end - first));
      const int steps = ceil_div(pairs, tile_span);
      for (int k = 0; k < steps * tile_span; k += 2) {
        // The rows that a later turn gathers lie in this chunk or in the split's next one.
        const std::int64_t ahead = first + (k + tile_span) % amx_chunk_pairs +
                                   (k + tile_span >= amx_chunk_pairs ? split.step : 0);
        if (ahead + 1 < split.end) prefetch(ahead);
        gather(first + k, k, pairs - k);
      }
      for (std::int64_t span = 0; span < in_spans_; ++span) {
        for (int tile = 0; tile < 2 * steps; ++tile)
          transpose_tile(left(span, 0) + tile * tile_square / 2);
      }
      multiply(steps);
    }
    write(static_cast<float*>(job_.sums) +
          std::int64_t{index} * job_.problem.in_channels * job_.problem.out_channels);
  }

 private:
  BFloat16* left(std::int64_t span, int step) const {
    return left_ + (span * most_steps + step) * tile_square;
  }
  BFloat16* right(std::int64_t span, int step) const {
    return right_ + (span * most_steps + step) * tile_square;
  }
  const BFloat16* gradient(std::int64_t row) const {
    return static_cast<const BFloat16*>(job_.gradient) + row * job_.gradient_stride;
  }

  HWY_INLINE void prefetch(std::int64_t first) const {
    for (const Pair pair : {job_.pairs.pair(first), job_.pairs.pair(first + 1)}) {
      inputs_.prefetch(pair.entry);
      prefetch_row(gradient(pair.output), job_.problem.out_channels);
    }
  }

  /// Puts two pairs at place `k` of the chunk. Those beyond the `count` that are left become zeros.
  HWY_INLINE void gather(std::int64_t first, int k, int count) const {
    const Pair a = job_.pairs.pair(first + std::min(count - 1, 0));
    const Pair b = job_.pairs.pair(first + std::min(count - 1, 1));
    const auto place = [&](const BFloat16* one, const BFloat16* other, int length, BFloat16* even,
                           int to_odd) HWY_ATTR {
      for (int c = 0; c < length; c += tile_span, even += most_steps * tile_square) {
        const __m512i x = load_step(one + c, count > 0 ? length - c : 0);
        const __m512i y = load_step(other + c, count > 1 ? length - c : 0);
        _mm512_store_si512(even, pair_even(x, y));
        _mm512_store_si512(even + to_odd, pair_odd(x, y));
      }
    };
    const int step = k / tile_span;
    const int row = k % tile_span / 2;
    place(inputs_.row(a.entry, 0), inputs_.row(b.entry, 1), job_.problem.in_channels,
          left(0, step) + row * tile_span, tile_square / 2);
    place(gradient(a.output), gradient(b.output), job_.problem.out_channels,
          right(0, step) + row * 2 * tile_span, tile_span);
  }

  void multiply(int steps) const {
    float* sums = sums_;
    for (std::int64_t in = 0; in < in_spans_; ++in) {
      for (std::int64_t out = 0; out < out_spans_; ++out, sums += tile_square) {
        Tiles::load_sums(sums);
        for (int step = 0; step < steps; ++step)
          Tiles::add_product(left(in, step), right(out, step));
        Tiles::store_sums(sums);
      }
    }
  }

  void write(float* target) const {
    const int width = job_.problem.out_channels;
    const auto store = [&](std::int64_t column, __m512i values) HWY_ATTR {
      const auto count = static_cast<int>(std::clamp<std::int64_t>(width - column, 0, tile_rows));
      _mm512_mask_storeu_epi32(target + column, _bzhi_u32(UINT32_MAX, count), values);
    };
    for (int in = 0; in < job_.problem.in_channels; ++in, target += width) {
      const int row = in % tile_span / 2 + in % 2 * tile_rows;
      for (std::int64_t span = 0; span < out_spans_; ++span) {
        const float* sums =
            sums_ + (in / tile_span * out_spans_ + span) * tile_square + row * tile_span;
        const __m512i even = _mm512_load_si512(sums);
        const __m512i odd = _mm512_load_si512(sums + tile_rows);
        store(span * tile_span, zip<0>(even, odd));
        store(span * tile_span + tile_rows, zip<1>(even, odd));
      }
    }
  }

  const FilterGradientJob& job_;
  std::int64_t in_spans_;
  std::int64_t out_spans_;
  /// [in spans, out spans, span, span]
  float* sums_;
  /// Each is [spans, steps, a step's factor].
  BFloat16* left_;
  BFloat16* right_;
  EntryRows inputs_;
};

void sum_splits_on_tiles(const FilterGradientJob& job) {
  const int slots = std::min(num_threads(), job.pairs.count);
  const Tensor scratch = empty({slots, TileSums::scratch_size(job.problem)}, DType::float32);
  for_each_task(job.pairs.count, slots, [&](std::int64_t split, int slot) HWY_ATTR {
    TileSums(job, scratch.data<float>() + slot * scratch.strides()[0]).run(static_cast<int>(split));
  });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pumice::detail::cpu_target {

void run_on_amx([[maybe_unused]] const FilterGradientJob& job) {
#if defined(__x86_64__) && HWY_TARGETS & HWY_AVX3
  N_AVX3::sum_splits_on_tiles(job);
#else
  std::abort();
#endif
}

}  // namespace pumice::detail::cpu_target
#endif
