#pragma once

// Patch attention on tensor cores, in 16 bits. A warp keeps its own rows as fragments, while the
// block gathers the others through two stages of shared memory. With small heads the exponentials
// take longer than the products, so everything else is kept off the special-function unit.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <limits>

#include "backends/cuda/conv/ptx.cuh"
#include "kernels/attention/job.hpp"

namespace pumice::detail::cuda_target {

/// For heads of up to `Width` channels, a multiple of 8. A warp has `M` fragments of 16 own rows,
/// and takes `Groups` times 32 other rows in a step.
template <class T, int Width, AttentionPass Pass, int M, int Groups>
class TensorAttention {
  static constexpr bool is_forward = Pass == AttentionPass::forward;
  static constexpr bool has_own_keys = Pass == AttentionPass::key_gradient;
  static constexpr int vectors = Width / 8;
  static constexpr int step_rows = Groups * warp_size;
  static constexpr int stage_rows = Width <= 32 ? 128 : 64;
  /// Both arrays of a row, and one more vector, so that 8 rows touch every bank once.
  static constexpr int row_bytes = (2 * vectors + 1) * vector_bytes;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  /// A row keeps its shift until a weight would pass 2 to this power.
  static constexpr float headroom = 8;

  /// A lane's two rows of each fragment, and its two channels of each vector.
  using Own = std::uint32_t[M][vectors][2];
  using Sums = float[M][vectors][4];
  using Scores = float[M][Groups * 4][4];

 public:
  static constexpr int items = 128;
  static constexpr int tile_rows = items / warp_size * M * 16;

  struct Stage {
    uint4 rows[stage_rows * row_bytes / vector_bytes];
    float2 log_sums[has_own_keys ? stage_rows / 2 : 1];
    float2 dots[has_own_keys ? stage_rows / 2 : 1];
  };
  using Local = Stage[2];

  template <class Group>
  __device__ __forceinline__ static void run(const AttentionJob& job, const Group& group,
                                             Local& stages) {
    const AttentionTile tile = job.tile(group.number, tile_rows);
    if (tile.first < tile.patch.own_end) TensorAttention(job, tile).run(stages);
  }

 private:
  __device__ TensorAttention(const AttentionJob& job, const AttentionTile& tile)
      : job_(job),
        patch_(tile.patch),
        arrays_(job.arrays<T, Pass>(tile.head)),
        first_(tile.first + threadIdx.x / warp_size * M * 16),
        factor_(job.scale * log2_e) {}

  __device__ __forceinline__ void run(Local& stages) {
    if (job_.head_size < Width) {
      for (unsigned i = threadIdx.x; i < sizeof(Stage::rows) / vector_bytes; i += items) {
        stages[0].rows[i] = stages[1].rows[i] = {};
      }
      __syncthreads();
    }
    fetch(stages[0], patch_.other_start);
    load_own();
    const int unmasked_end = patch_.other_end_for(first_);
    for (int start = patch_.other_start, turn = 0; start < patch_.other_end;
         start += stage_rows, turn ^= 1) {
      wait_for_copies<0>();
      __syncthreads();
      if (start + stage_rows < patch_.other_end) fetch(stages[turn ^ 1], start + stage_rows);
      if (first_ >= patch_.own_end) continue;
#pragma unroll 1
      for (int row = 0; row < stage_rows && start + row < patch_.other_end; row += step_rows) {
        const std::uint32_t others =
            shared_address(stages[turn].rows) + (row + threadIdx.x % warp_size) * row_bytes;
        Scores scores;
        multiply_across(scores, own_first_, others);
        if (start + row + step_rows > unmasked_end) mask(scores, start + row);
        if constexpr (is_forward) {
          attend(scores, others);
        } else {
          differentiate(scores, others, stages[turn], row);
        }
      }
    }
    store();
  }

  __device__ int position(int m, int half) const {
    return first_ + m * 16 + half * 8 + threadIdx.x % warp_size / 4;
  }
  __device__ static int channel(int vector) { return vector * 8 + threadIdx.x % 4 * 2; }

  __device__ static std::uint32_t pack(float low, float high) {
    if constexpr (std::is_same_v<T, Float16>) {
      return bit_cast<std::uint32_t>(static_cast<__half2_raw>(__floats2half2_rn(low, high)));
    } else {
      return bit_cast<std::uint32_t>(
          static_cast<__nv_bfloat162_raw>(__floats2bfloat162_rn(low, high)));
    }
  }

  __device__ float element(const T* row, int c) const {
    return c < job_.head_size ? static_cast<float>(row[c]) : 0;
  }

  __device__ __forceinline__ void load_own() {
#pragma unroll
    for (int i = 0; i < 2 * M; ++i) {
      const int m = i / 2;
      const int half = i % 2;
      const int own = lesser(position(m, half), patch_.own_end - 1);
      const std::int64_t row = job_.row_at(own);
      float dot = 0;
#pragma unroll
      for (int v = 0; v < vectors; ++v) {
        const int c = channel(v);
        const T* first = arrays_.own_first[row];
        own_first_[m][v][half] = pack(element(first, c), element(first, c + 1));
        if (is_forward) continue;
        const float low = element(arrays_.own_second[row], c);
        const float high = element(arrays_.own_second[row], c + 1);
        own_second_[m][v][half] = pack(low, high);
        if (has_own_keys) continue;
        dot += low * element(arrays_.out[row], c) + high * element(arrays_.out[row], c + 1);
      }
      shifts_[m][half] = -infinity;
      if (Pass != AttentionPass::query_gradient) continue;
      dot += __shfl_xor_sync(~0U, dot, 1);
      dots_[m][half] = dot + __shfl_xor_sync(~0U, dot, 2);
      shifts_[m][half] = arrays_.log_sums[own];
    }
  }

  __device__ __forceinline__ void fetch(Stage& stage, int start) const {
    const auto misalignment =
        reinterpret_cast<std::uintptr_t>(arrays_.other_first.values) |
        reinterpret_cast<std::uintptr_t>(arrays_.other_second.values) |
        (arrays_.other_first.stride | arrays_.other_second.stride | job_.head_size) * sizeof(T);
    if (misalignment % vector_bytes == 0) {
      fetch_in<vector_bytes>(stage, start);
    } else if (misalignment % 4 == 0) {
      fetch_in<4>(stage, start);
    } else {
      fetch_in<2>(stage, start);
    }
    if (has_own_keys && threadIdx.x < stage_rows) {
      const int other = lesser<int>(start + threadIdx.x, patch_.other_end - 1);
      copy_async_word(shared_address(stage.log_sums) + threadIdx.x * 4, arrays_.log_sums + other);
      copy_async_word(shared_address(stage.dots) + threadIdx.x * 4, arrays_.dots + other);
    }
    close_copy_group();
  }

  /// Rows past the end repeat the last one, and are masked.
  template <int Bytes>
  __device__ __forceinline__ void fetch_in(Stage& stage, int start) const {
    constexpr unsigned pieces = Width * sizeof(T) / Bytes;
    constexpr int rounds = stage_rows * pieces / items;
    constexpr int unrolled = Bytes == 2 ? 1 : lesser(rounds, 12);
#pragma unroll unrolled
    for (int round = 0; round < rounds; ++round) {
      const unsigned i = round * items + threadIdx.x;
      const int c = i % pieces * (Bytes / sizeof(T));
      const std::int64_t row = job_.row_at(lesser<int>(start + i / pieces, patch_.other_end - 1));
      if (c >= job_.head_size) continue;
      T* target = reinterpret_cast<T*>(stage.rows) + i / pieces * (row_bytes / sizeof(T)) + c;
      const T* sources[] = {arrays_.other_first[row] + c, arrays_.other_second[row] + c};
#pragma unroll
      for (int array = 0; array < 2; ++array, target += Width) {
        if (Bytes == vector_bytes) copy_async(shared_address(target), sources[array], true);
        if (Bytes == 4) copy_async_word(shared_address(target), sources[array]);
        if (Bytes == 2) *target = *sources[array];
      }
    }
  }

  /// The dot products of the own rows with a step's other rows.
  __device__ __forceinline__ static void multiply_across(Scores& scores, const Own& own,
                                                         std::uint32_t others) {
#pragma unroll
    for (int group = 0; group < Groups; ++group, others += warp_size * row_bytes) {
      std::uint32_t b[vectors][4];
#pragma unroll
      for (int v = 0; v < vectors; ++v) load_matrices(b[v], others + v * vector_bytes);
#pragma unroll
      for (int i = 0; i < 4 * M; ++i) {
        const int n = i / M;
        const auto& a = own[i % M];
        float (&sums)[4] = scores[i % M][group * 4 + n];
        sums[0] = sums[1] = sums[2] = sums[3] = 0;
#pragma unroll
        for (int v = 0; v + 1 < vectors; v += 2) {
          multiply_fragments<T>(sums, {a[v][0], a[v][1], a[v + 1][0], a[v + 1][1]}, b[v][n],
                                b[v + 1][n]);
        }
        if (vectors % 2 == 1) multiply_half_fragments<T>(sums, a[vectors - 1], b[vectors - 1][n]);
      }
    }
  }

  /// Adds a step's other rows, each times its weight. The forward pass also sums the weights, as
  /// they were rounded, by a product with ones.
  __device__ __forceinline__ void add_weighted(Sums& sums, const Scores& weights,
                                               std::uint32_t others) {
#pragma unroll
    for (int group = 0; group < Groups; ++group, others += warp_size * row_bytes) {
      std::uint32_t b[vectors][4];
#pragma unroll
      for (int v = 0; v < vectors; ++v) load_matrices_transposed(b[v], others + v * vector_bytes);
#pragma unroll
      for (int i = 0; i < 2 * M; ++i) {
        const int m = i % M;
        const int n = i / M * 2;
        const auto& low = weights[m][group * 4 + n];
        const auto& high = weights[m][group * 4 + n + 1];
        const std::uint32_t a[4] = {pack(low[0], low[1]), pack(low[2], low[3]),
                                    pack(high[0], high[1]), pack(high[2], high[3])};
#pragma unroll
        for (int v = 0; v < vectors; ++v)
          multiply_fragments<T>(sums[m][v], a, b[v][n], b[v][n + 1]);
        if (is_forward) multiply_fragments<T>(totals_[m], a, pack(1, 1), pack(1, 1));
      }
    }
  }

  /// Calls `body(m, n, e)` for each score: of the row `e / 2` and the column `e % 2` in a fragment.
  template <class Body>
  __device__ __forceinline__ static void for_each_score(const Body& body) {
#pragma unroll
    for (int i = 0; i < Groups * 4 * M * 4; ++i) body(i / 4 % M, i / 4 / M, i % 4);
  }

  __device__ __forceinline__ void mask(Scores& scores, int start) const {
    for_each_score([&](int m, int n, int e) {
      const int end = patch_.other_end_for(position(m, e / 2));
      if (start + channel(n) + e % 2 >= end) scores[m][n][e] = -infinity;
    });
  }

  __device__ __forceinline__ void attend(Scores& scores, std::uint32_t others) {
    float largest[M][2];
    for_each_score([&](int m, int n, int e) {
      float& so_far = largest[m][e / 2];
      so_far = n == 0 && e % 2 == 0 ? scores[m][n][e] : fmaxf(so_far, scores[m][n][e]);
    });
    bool overflows = false;
#pragma unroll
    for (int i = 0; i < 2 * M; ++i) {
      overflows |= fmaf(largest[i / 2][i % 2], factor_, -shifts_[i / 2][i % 2]) > headroom;
    }
    if (__any_sync(~0U, overflows)) raise_shifts(largest);
    for_each_score([&](int m, int n, int e) {
      scores[m][n][e] = quick_exp2(fmaf(scores[m][n][e], factor_, -shifts_[m][e / 2]));
    });
    add_weighted(second_sums_, scores, others + vectors * vector_bytes);
  }

  __device__ __forceinline__ void raise_shifts(const float (&largest)[M][2]) {
#pragma unroll
    for (int i = 0; i < 2 * M; ++i) {
      const int m = i / 2;
      const int half = i % 2;
      float shift = fmaxf(largest[m][half] * factor_, shifts_[m][half]);
      shift = fmaxf(shift, __shfl_xor_sync(~0U, shift, 1));
      shift = fmaxf(shift, __shfl_xor_sync(~0U, shift, 2));
      const float factor = quick_exp2(shifts_[m][half] - shift);
      shifts_[m][half] = shift;
      totals_[m][half * 2] *= factor;
#pragma unroll
      for (int j = 0; j < 2 * vectors; ++j) second_sums_[m][j / 2][half * 2 + j % 2] *= factor;
    }
  }

  __device__ __forceinline__ void differentiate(Scores& scores, std::uint32_t others,
                                                const Stage& stage, int row) {
    Scores slopes;
    multiply_across(slopes, own_second_, others + vectors * vector_bytes);
    for_each_score([&](int m, int n, int e) {
      const auto of_column = [&](const float2* values) {
        const float2 pair = values[(row + channel(n)) / 2];
        return e % 2 == 0 ? pair.x : pair.y;
      };
      const float shift = has_own_keys ? of_column(stage.log_sums) : shifts_[m][e / 2];
      const float dot = has_own_keys ? of_column(stage.dots) : dots_[m][e / 2];
      scores[m][n][e] = quick_exp2(fmaf(scores[m][n][e], factor_, -shift));
      slopes[m][n][e] = scores[m][n][e] * (slopes[m][n][e] - dot);
    });
    add_weighted(first_sums_, slopes, others);
    if (has_own_keys) add_weighted(second_sums_, scores, others + vectors * vector_bytes);
  }

  __device__ __forceinline__ void store() const {
#pragma unroll
    for (int i = 0; i < 2 * M; ++i) {
      const int m = i / 2;
      const int half = i % 2;
      const int own = position(m, half);
      if (own >= patch_.own_end) continue;
      const std::int64_t row = job_.row_at(own);
      const float total = totals_[m][half * 2];
      const float share = 1 / total;
#pragma unroll
      for (int j = 0; j < 2 * vectors; ++j) {
        const int c = channel(j / 2) + j % 2;
        if (c >= job_.head_size) continue;
        const float first = first_sums_[m][j / 2][half * 2 + j % 2];
        const float second = second_sums_[m][j / 2][half * 2 + j % 2];
        if (is_forward) arrays_.out[row][c] = static_cast<T>(second * share);
        if (!is_forward) arrays_.first_gradient[row][c] = static_cast<T>(first * job_.scale);
        if (has_own_keys) arrays_.second_gradient[row][c] = static_cast<T>(second);
      }
      if (threadIdx.x % 4 != 0) continue;
      if (Pass == AttentionPass::query_gradient) arrays_.dots[own] = dots_[m][half];
      if (is_forward && arrays_.log_sums != nullptr) {
        arrays_.log_sums[own] = shifts_[m][half] + log2f(total);
      }
    }
  }

  const AttentionJob& job_;
  Patch patch_;
  HeadArrays<T> arrays_;
  /// The warp's first own position.
  int first_;
  /// From a score to a power of two.
  float factor_;
  Own own_first_{}, own_second_{};
  Sums first_sums_{}, second_sums_{};
  float totals_[M][4]{};
  /// Forward: near the largest score so far. Then: the log sum.
  float shifts_[M][2]{};
  float dots_[M][2]{};
};

}  // namespace pumice::detail::cuda_target
