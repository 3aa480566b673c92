#pragma once

// The staged kernel's plan, for tensor cores and tables without chains. Such products are so quick
// that the instructions round them decide the speed. So a warp takes or skips a tap whole, its
// addresses are worked out once, and table entries pass through registers, which leaves shared
// memory for a second or third block.

#include "backends/cuda/conv/epilogue.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/tile_shape.cuh"

namespace pumice::detail::cuda_target {

/// Hides how a value was made. The compiler would otherwise make it again in every round.
template <class Value>
__device__ __forceinline__ Value kept_in_register(Value value) {
  return __shfl_sync(~0U, value, static_cast<int>(threadIdx.x % warp_size));
}

/// One thread's part in copying a tile's stages, tap by tap. Past the last it copies zeros.
template <class T, class Tile>
class StageCopier {
  static constexpr int vectors_per_row = Tile::row_bytes / vector_bytes;
  static constexpr int rows_per_pass = Tile::threads / vectors_per_row;
  static constexpr int passes = Tile::rows / rows_per_pass;
  static_assert(Tile::rows % rows_per_pass == 0 && Tile::columns % rows_per_pass == 0);

 public:
  __device__ __forceinline__ StageCopier(const ConvJob& job, std::uint32_t stages,
                                         std::int64_t first_position, int first_column)
      : job_(job),
        depth_bytes_(job.problem.in_channels * static_cast<int>(sizeof(T))),
        first_position_(first_position) {
    const int vector = static_cast<int>(threadIdx.x % vectors_per_row);
    target_ = kept_in_register(stages + swizzled<Tile::row_bytes>(own_row(), vector));
    own_byte_ = kept_in_register(vector * vector_bytes);
    column_ = kept_in_register(first_column + channel_at(own_row()));
  }

  __device__ __forceinline__ void start(int word, std::uint32_t taps) {
    first_tap_ = word * taps_per_mask;
    taps_ = taps;
    read_next_entries();
    take_next_tap();
  }

  /// To the stage that is `offset` bytes into the ring.
  __device__ __forceinline__ void copy(std::uint32_t offset) const {
    const int byte = byte_ + own_byte_;
    const bool inside = byte < depth_bytes_;
    const char* features = static_cast<const char*>(job_.features) + byte;
    const int stride = static_cast<int>(job_.feature_stride) * static_cast<int>(sizeof(T));
    const std::uint32_t target = target_ + offset;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      copy_async(target + pass * rows_per_pass * Tile::row_bytes,
                 row_address(features, entries_[pass], stride), inside && entries_[pass] >= 0);
    }
    // `channel_at` only moves bits, so it can take the pass and the thread's row apart.
#pragma unroll
    for (int row = 0; row < Tile::columns; row += rows_per_pass) {
      copy_async(target + (Tile::rows + row) * Tile::row_bytes,
                 row_address(weights_ + byte, channel_at(row), depth_bytes_),
                 inside && channel_at(row) < columns_left_);
    }
    close_copy_group();
  }

  __device__ __forceinline__ void advance() {
    byte_ += Tile::row_bytes;
    if (byte_ >= depth_bytes_) take_next_tap();
  }

 private:
  __device__ static int own_row() { return static_cast<int>(threadIdx.x / vectors_per_row); }
  __device__ int next_tap() const { return first_tap_ + __ffs(static_cast<int>(taps_)) - 1; }

  __device__ __forceinline__ void read_next_entries() {
    const std::int64_t first = first_position_ + own_row();
    if (taps_ == 0) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) next_entries_[pass] = -1;
    } else if (job_.tiles.order == nullptr) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        const std::int64_t row = first + pass * rows_per_pass;
        next_entries_[pass] = row < job_.problem.rows ? static_cast<std::int32_t>(row) : -1;
      }
    } else {
      const std::int32_t* table = job_.tiles.inputs + next_tap() * job_.tiles.padded_rows + first;
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        next_entries_[pass] = __ldg(table + pass * rows_per_pass);
      }
    }
  }

  __device__ __forceinline__ void take_next_tap() {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) entries_[pass] = next_entries_[pass];
    const int channels = job_.problem.out_channels;
    weights_ = row_address(static_cast<const char*>(job_.filter), next_tap() * channels + column_,
                           depth_bytes_);
    columns_left_ = taps_ != 0 ? channels - column_ : 0;
    byte_ = 0;
    taps_ &= taps_ - 1;
    read_next_entries();
  }

  const ConvJob& job_;
  int depth_bytes_;
  std::int64_t first_position_;
  std::uint32_t target_;
  int own_byte_;
  int column_;

  int first_tap_ = 0;
  /// Those after the one that is being copied.
  std::uint32_t taps_ = 0;
  int byte_ = 0;
  const char* weights_ = nullptr;
  int columns_left_ = 0;
  std::int32_t entries_[passes] = {};
  std::int32_t next_entries_[passes] = {};
};

template <class T, class Tile>
class LeanTile {
  static constexpr int M = Tile::warp_rows / fragment_rows;
  static constexpr int N = Tile::warp_columns / fragment_columns;
  static constexpr int row_warps = Tile::rows / Tile::warp_rows;
  /// A product is two vectors deep.
  static constexpr int step_bytes = 2 * vector_bytes;
  static constexpr int steps = Tile::row_bytes / step_bytes;
  static_assert(Tile::warp_columns % band_columns == 0);
  static_assert(SortedTiles::row_multiple % Tile::rows == 0);

 public:
  __device__ __forceinline__ LeanTile(const ConvJob& job, std::uint32_t stages)
      : job_(job),
        first_position_(std::int64_t{blockIdx.x / column_tiles()} * Tile::rows),
        first_column_(static_cast<int>(blockIdx.x % column_tiles()) * Tile::columns),
        copier_(job, stages, first_position_, first_column_) {
    const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / warp_size), 0);
    warp_row_ = warp % row_warps * Tile::warp_rows;
    warp_column_ = warp / row_warps * Tile::warp_columns;
    const int lane = static_cast<int>(threadIdx.x % warp_size);
    inputs_ = kept_in_register(stages + warp_row_ * Tile::row_bytes +
                               swizzled<Tile::row_bytes>(lane % 16, lane / 16));
    weights_ = kept_in_register(stages + (Tile::rows + warp_column_) * Tile::row_bytes +
                                swizzled<Tile::row_bytes>(lane / 16 * 8 + lane % 8, lane / 8 % 2));
  }

  __device__ __forceinline__ void run() {
    float sums[M][N][4] = {};
    for (int word = 0; word * taps_per_mask < job_.problem.taps; ++word) add_taps(sums, word);
    const TileWriter<T> writer(job_, TensorCores<T>::lane());
    OutputRows rows[M];
#pragma unroll
    for (int m = 0; m < M; ++m) {
      rows[m] = writer.rows_at(first_position_ + warp_row_ + m * fragment_rows);
    }
    writer.store(sums, rows, first_column_ + warp_column_);
  }

 private:
  struct Fragments {
    std::uint32_t inputs[M][4];
    std::uint32_t weights[N / 2][4];
  };

  __device__ unsigned column_tiles() const {
    return ceil_div(job_.problem.out_channels, Tile::columns);
  }

  __device__ __forceinline__ void add_taps(float (&sums)[M][N][4], int word) {
    const std::uint32_t lane_mask = group_mask<Tile>(job_.tiles, word, first_position_);
    const std::uint32_t tile_mask = or_in_warp(lane_mask);
    std::uint32_t warp_mask = 0;
#pragma unroll
    for (int m = 0; m < M; ++m) {
      warp_mask |= __shfl_sync(~0U, lane_mask, warp_row_ / fragment_rows + m);
    }
    if (word > 0) __syncthreads();

    constexpr std::uint32_t last_stage = (Tile::stages - 1) * Tile::stage_bytes;
    copier_.start(word, tile_mask);
#pragma unroll 1
    for (std::uint32_t stage = 0; stage < last_stage; stage += Tile::stage_bytes) {
      copier_.copy(stage);
      copier_.advance();
    }
    const int depth_bytes = job_.problem.in_channels * static_cast<int>(sizeof(T));
    std::uint32_t stage = 0;
    std::uint32_t free_stage = last_stage;
    for (std::uint32_t taps = tile_mask; taps != 0; taps &= taps - 1) {
      const bool has_tap = (warp_mask & taps & -taps) != 0;
#pragma unroll 1
      for (int byte = 0; byte < depth_bytes; byte += Tile::row_bytes) {
        wait_for_copies<Tile::stages - 2>();
        __syncthreads();
        if (has_tap) {
          multiply_and_copy(sums, stage, free_stage);
        } else {
          copier_.copy(free_stage);
        }
        copier_.advance();
        free_stage = stage;
        stage = stage == last_stage ? 0 : stage + Tile::stage_bytes;
      }
    }
    wait_for_copies<0>();
  }

  /// The copies start while the first fragments are on their way.
  __device__ __forceinline__ void multiply_and_copy(float (&sums)[M][N][4], std::uint32_t stage,
                                                    std::uint32_t free_stage) const {
    constexpr int ahead = steps > 2 ? 1 : 0;
    Fragments fragments[2];
    if constexpr (ahead > 0) load(fragments[0], stage, 0);
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      if (step + ahead < steps) load(fragments[(step + ahead) % 2], stage, step + ahead);
      if (step == 0) copier_.copy(free_stage);
      const Fragments& ready = fragments[step % 2];
#pragma unroll
      for (int i = 0; i < M * N; ++i) {
        const int n = i / M;
        multiply_fragments<T>(sums[i % M][n], ready.inputs[i % M], ready.weights[n / 2][n % 2 * 2],
                              ready.weights[n / 2][n % 2 * 2 + 1]);
      }
    }
  }

  /// A swizzle is an exclusive or, and so is a step within a row.
  __device__ __forceinline__ void load(Fragments& to, std::uint32_t stage, int step) const {
    constexpr int fragment_bytes = fragment_rows * Tile::row_bytes;
    const std::uint32_t inputs = (inputs_ + stage) ^ (step * step_bytes);
    const std::uint32_t weights = (weights_ + stage) ^ (step * step_bytes);
#pragma unroll
    for (int m = 0; m < M; ++m) TensorCores<T>::load(to.inputs[m], inputs + m * fragment_bytes);
#pragma unroll
    for (int n = 0; n < N / 2; ++n) {
      TensorCores<T>::load(to.weights[n], weights + n * fragment_bytes);
    }
  }

  const ConvJob& job_;
  std::int64_t first_position_;
  int first_column_;
  StageCopier<T, Tile> copier_;
  int warp_row_;
  int warp_column_;
  /// Where the lane's first fragments start, in the first stage.
  std::uint32_t inputs_;
  std::uint32_t weights_;
};

template <class T, class Tile, int Blocks>
__global__ void __launch_bounds__(Tile::threads, Blocks)
    lean_conv(const __grid_constant__ ConvJob job) {
  extern __shared__ __align__(128) char shared[];
  follow_previous_kernel();
  LeanTile<T, Tile>(job, shared_address(shared)).run();
}

/// `Blocks` of them fit in 100 KB of shared memory, and the registers are limited to match.
template <class T, class Tile, int Blocks>
Contractor<ConvJob> lean_kernel(const char* name) {
  constexpr int shared_bytes = Tile::stages * Tile::stage_bytes;
  constexpr int drivers_bytes = 1 << 10;
  static_assert(Blocks * (shared_bytes + drivers_bytes) <= 100 << 10);
  return {.name = name,
          .function = lean_conv<T, Tile, Blocks>,
          .rows = Tile::rows,
          .columns = Tile::columns,
          .depth = Tile::row_bytes / static_cast<int>(sizeof(T)),
          .threads = Tile::threads,
          .shared_bytes = shared_bytes,
          .is_lean = true};
}

}  // namespace pumice::detail::cuda_target
