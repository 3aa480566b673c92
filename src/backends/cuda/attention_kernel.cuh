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
/// and takes 32 other rows in a step. `Resident` blocks share a multiprocessor.
template <class T, int Width, AttentionPass Pass, int M, int Resident>
class TensorAttention {
  static constexpr bool is_forward = Pass == AttentionPass::forward;
  static constexpr bool has_own_keys = Pass == AttentionPass::key_gradient;
  static constexpr int vectors = Width / 8;
  static constexpr int step_rows = warp_size;
  static constexpr int warps = 4;
  static constexpr int stage_rows = Width <= 32 ? 128 : 64;
  static constexpr int fetched_rows = stage_rows / warps;
  /// Both arrays of a row, and one more vector, so that 8 rows touch every bank once.
  static constexpr int row_bytes = (2 * vectors + 1) * vector_bytes;
  static constexpr float infinity = std::numeric_limits<float>::infinity();
  /// A new shift makes a row's largest weight 2 to minus this power. It stays until one reaches 2.
  static constexpr float headroom = 4;

  /// A lane's two rows of each fragment, and its two channels of each vector.
  using Own = std::uint32_t[M][vectors][2];
  using Sums = float[M][vectors][4];
  using Scores = float[M][4][4];
  using Weights = std::uint32_t[M][2][4];

 public:
  static constexpr int items = warps * warp_size;
  static constexpr int resident_blocks = Resident;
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
        factor_(job.scale * log2_e),
        named_row_(named_row(patch_.other_start)) {}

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
        const auto score = [&](Scores& scores) {
          multiply_across(scores, own_first_, others);
          if (start + row + step_rows > unmasked_end) mask(scores, start + row);
        };
        if constexpr (is_forward) {
          attend(score, others);
        } else {
          Scores scores;
          score(scores);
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

  /// The row that this lane names for its warp's part of a stage. Rows past the end repeat the last
  /// one, and are masked.
  __device__ std::int32_t named_row(int start) const {
    const int place = threadIdx.x / warp_size * fetched_rows + threadIdx.x % fetched_rows;
    return job_.order[lesser(start + place, patch_.other_end - 1)];
  }

  /// Also names the next stage's rows, so that its copies wait for no load.
  __device__ __forceinline__ void fetch(Stage& stage, int start) {
    const auto misalignment =
        reinterpret_cast<std::uintptr_t>(arrays_.other_first.values) |
        reinterpret_cast<std::uintptr_t>(arrays_.other_second.values) |
        (arrays_.other_first.stride | arrays_.other_second.stride | job_.head_size) * sizeof(T);
    if (misalignment % vector_bytes == 0) {
      fetch_in<vector_bytes>(stage);
    } else if (misalignment % 4 == 0) {
      fetch_in<4>(stage);
    } else {
      fetch_in<2>(stage);
    }
    if (has_own_keys && threadIdx.x < stage_rows) {
      const int other = lesser<int>(start + threadIdx.x, patch_.other_end - 1);
      copy_async_word(shared_address(stage.log_sums) + threadIdx.x * 4, arrays_.log_sums + other);
      copy_async_word(shared_address(stage.dots) + threadIdx.x * 4, arrays_.dots + other);
    }
    close_copy_group();
    named_row_ = named_row(start + stage_rows);
  }

  /// A few lanes share a row, and take its pieces in turn at fixed offsets from one address.
  template <int Bytes>
  __device__ __forceinline__ void fetch_in(Stage& stage) const {
    constexpr int sharers = Bytes < vector_bytes || vectors > 2 ? 4 : 2;
    constexpr int rounds = ceil_div(Width * static_cast<int>(sizeof(T)), sharers * Bytes);
    constexpr int unrolled = Bytes == 2 ? 1 : rounds;
    const int lane = threadIdx.x % warp_size;
    const int offset = lane % sharers * Bytes;
    const int left = job_.head_size * static_cast<int>(sizeof(T)) - offset;
    const auto source = [&](const RowArray<const T>& array, std::int32_t row) {
      return row_address(reinterpret_cast<const char*>(array.values) + offset, row,
                         static_cast<int>(array.stride * sizeof(T)));
    };
#pragma unroll 1
    for (int place = lane / sharers; place < fetched_rows; place += warp_size / sharers) {
      const auto row = static_cast<std::int32_t>(job_.inside(__shfl_sync(~0U, named_row_, place)));
      const char* sources[] = {source(arrays_.other_first, row), source(arrays_.other_second, row)};
      const std::uint32_t target = shared_address(stage.rows) + offset +
                                   (threadIdx.x / warp_size * fetched_rows + place) * row_bytes;
#pragma unroll unrolled
      for (int round = 0; round < rounds; ++round) {
        const int step = round * sharers * Bytes;
        if (step >= left) continue;
#pragma unroll
        for (int array = 0; array < 2; ++array) {
          copy_piece<Bytes>(target + array * vectors * vector_bytes + step, sources[array] + step);
        }
      }
    }
  }

  template <int Bytes>
  __device__ __forceinline__ static void copy_piece(std::uint32_t target, const char* source) {
    if (Bytes == vector_bytes) copy_async(target, source, true);
    if (Bytes == 4) copy_async_word(target, source);
    if (Bytes == 2) {
      *static_cast<T*>(__cvta_shared_to_generic(target)) = *reinterpret_cast<const T*>(source);
    }
  }

  /// The dot products of the own rows with a step's other rows.
  __device__ __forceinline__ static void multiply_across(Scores& scores, const Own& own,
                                                         std::uint32_t others) {
    std::uint32_t b[vectors][4];
#pragma unroll
    for (int v = 0; v < vectors; ++v) load_matrices(b[v], others + v * vector_bytes);
#pragma unroll
    for (int i = 0; i < 4 * M; ++i) {
      const int n = i / M;
      const auto& a = own[i % M];
      float (&sums)[4] = scores[i % M][n];
      sums[0] = sums[1] = sums[2] = sums[3] = 0;
#pragma unroll
      for (int v = 0; v + 1 < vectors; v += 2) {
        multiply_fragments<T>(sums, {a[v][0], a[v][1], a[v + 1][0], a[v + 1][1]}, b[v][n],
                              b[v + 1][n]);
      }
      if (vectors % 2 == 1) multiply_half_fragments<T>(sums, a[vectors - 1], b[vectors - 1][n]);
    }
  }

  /// Adds a step's other rows, each times its weight. The forward pass also sums the weights, as
  /// they were rounded, by a product with ones.
  __device__ __forceinline__ void add_weighted(Sums& sums, const Weights& weights,
                                               std::uint32_t others) {
    std::uint32_t b[vectors][4];
#pragma unroll
    for (int v = 0; v < vectors; ++v) load_matrices_transposed(b[v], others + v * vector_bytes);
#pragma unroll
    for (int i = 0; i < 2 * M; ++i) {
      const int m = i % M;
      const int n = i / M * 2;
      const auto& a = weights[m][n / 2];
#pragma unroll
      for (int v = 0; v < vectors; ++v) multiply_fragments<T>(sums[m][v], a, b[v][n], b[v][n + 1]);
      if (is_forward) multiply_fragments<T>(totals_[m], a, pack(1, 1), pack(1, 1));
    }
  }

  /// Calls `body(m, n, e)` for each score: of the row `e / 2` and the column `e % 2` in a fragment.
  template <class Body>
  __device__ __forceinline__ static void for_each_score(const Body& body) {
#pragma unroll
    for (int i = 0; i < 4 * M * 4; ++i) body(i / 4 % M, i / 4 / M, i % 4);
  }

  __device__ __forceinline__ void mask(Scores& scores, int start) const {
    for_each_score([&](int m, int n, int e) {
      const int end = patch_.other_end_for(position(m, e / 2));
      if (start + channel(n) + e % 2 >= end) scores[m][n][e] = -infinity;
    });
  }

  __device__ __forceinline__ static void round_to(Weights& weights, const Scores& scores) {
    for_each_score([&](int m, int n, int e) {
      if (e % 2 == 1) return;
      weights[m][n / 2][n % 2 * 2 + e / 2] = pack(scores[m][n][e], scores[m][n][e + 1]);
    });
  }

  /// Returns whether any weight of the warp is 2 or more, which its exponent's top bit tells.
  __device__ __forceinline__ bool weigh(Weights& weights, Scores& scores) const {
    for_each_score([&](int m, int n, int e) {
      scores[m][n][e] = quick_exp2(fmaf(scores[m][n][e], factor_, -shifts_[m][e / 2]));
    });
    round_to(weights, scores);
    std::uint32_t bits = 0;
    for_each_score([&](int m, int n, int e) { bits |= weights[m][n / 2][e]; });
    return __any_sync(~0U, (bits & 0x4000'4000U) != 0);
  }

  /// The shifts seldom change, so a step is tried with the old ones, and repeated if they fail.
  template <class Score>
  __device__ __forceinline__ void attend(const Score& score, std::uint32_t others) {
    Scores scores;
    Weights weights;
    score(scores);
    if (weigh(weights, scores)) {
      score(scores);
      raise_shifts(scores);
      weigh(weights, scores);
    }
    add_weighted(second_sums_, weights, others + vectors * vector_bytes);
  }

  __device__ __forceinline__ void raise_shifts(const Scores& scores) {
    float largest[M][2];
    for_each_score([&](int m, int n, int e) {
      float& so_far = largest[m][e / 2];
      so_far = n == 0 && e % 2 == 0 ? scores[m][n][e] : fmaxf(so_far, scores[m][n][e]);
    });
#pragma unroll
    for (int i = 0; i < 2 * M; ++i) {
      const int m = i / 2;
      const int half = i % 2;
      float shift = fmaxf(fmaf(largest[m][half], factor_, headroom), shifts_[m][half]);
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
    Weights weights;
    round_to(weights, slopes);
    add_weighted(first_sums_, weights, others);
    if (!has_own_keys) return;
    round_to(weights, scores);
    add_weighted(second_sums_, weights, others + vectors * vector_bytes);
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
  std::int32_t named_row_;
  Own own_first_{}, own_second_{};
  Sums first_sums_{}, second_sums_{};
  float totals_[M][4]{};
  /// Forward: near the largest score so far. Then: the log sum.
  float shifts_[M][2]{};
  float dots_[M][2]{};
};

}  // namespace pumice::detail::cuda_target
