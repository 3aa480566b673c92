#pragma once

// Implicit GEMM over sorted tiles. A block owns a tile of output rows and channels. For each tap
// that the tile has, it gathers the input rows and the weights through a ring of stages in shared
// memory; a warp skips each 16 rows that lack the tap.

#include "backends/cuda/conv/chains.cuh"
#include "backends/cuda/conv/epilogue.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/tile_shape.cuh"

namespace pumice::detail::cuda_target {

/// Walks the taps of a mask, and within each the stages that cover the input channels.
struct StageCursor {
  std::uint32_t taps;
  int byte = 0;

  __device__ int tap() const { return __ffs(static_cast<int>(taps)) - 1; }
  __device__ void advance(int row_bytes, int depth_bytes) {
    byte += row_bytes;
    if (byte < depth_bytes) return;
    byte = 0;
    taps &= taps - 1;
  }
};

template <class Math, class Tile>
class StagedTile {
  using T = typename Math::Element;
  using Sum = typename Math::Sum;
  static constexpr int threads = Tile::threads;
  static constexpr int M = Tile::warp_rows / fragment_rows;
  static constexpr int N = Tile::warp_columns / fragment_columns;
  static constexpr int vectors_per_row = Tile::row_bytes / vector_bytes;
  static constexpr int rows_per_pass = threads / vectors_per_row;
  static_assert(Tile::rows % rows_per_pass == 0 && Tile::columns % rows_per_pass == 0);
  static_assert(Tile::warp_columns % band_columns == 0);
  static_assert(SortedTiles::row_multiple % Tile::rows == 0);

 public:
  __device__ StagedTile(const ConvJob& job, char* shared)
      : job_(job),
        stages_(shared),
        sources_(reinterpret_cast<std::int32_t*>(shared + Tile::stages * Tile::stage_bytes)),
        depth_bytes_(job.problem.in_channels * static_cast<int>(sizeof(T))) {
    const unsigned column_tiles = ceil_div(job.problem.out_channels, Tile::columns);
    first_position_ = std::int64_t{blockIdx.x / column_tiles} * Tile::rows;
    first_column_ = static_cast<int>(blockIdx.x % column_tiles) * Tile::columns;
    const int warp = threadIdx.x / warp_size;
    warp_row_ = warp % (Tile::rows / Tile::warp_rows) * Tile::warp_rows;
    warp_column_ = warp / (Tile::rows / Tile::warp_rows) * Tile::warp_columns;
  }

  __device__ __forceinline__ void run() {
    Sum sums[M][N][4] = {};
    for (int word = 0; word * taps_per_mask < job_.problem.taps; ++word) add_taps(sums, word);
    const TileWriter<T> writer(job_, Math::lane());
    OutputRows rows[M];
#pragma unroll
    for (int m = 0; m < M; ++m) {
      rows[m] = writer.rows_at(first_position_ + warp_row_ + m * fragment_rows);
    }
    SumOf<T> rounded[M][N][4];
#pragma unroll
    for (int i = 0; i < M * N * 4; ++i) {
      rounded[i / 4 / N][i / 4 % N][i % 4] =
          static_cast<SumOf<T>>(sums[i / 4 / N][i / 4 % N][i % 4]);
    }
    writer.store(rounded, rows, first_column_ + warp_column_);
  }

 private:
  __device__ __forceinline__ void add_taps(Sum (&sums)[M][N][4], int word) {
    const std::uint32_t lane_mask = group_mask<Tile>(job_.tiles, word, first_position_);
    const std::uint32_t tile_mask = or_in_warp(lane_mask);
    if (word > 0) __syncthreads();
    load_sources(word, tile_mask);

    StageCursor loading{tile_mask};
#pragma unroll 1
    for (int stage = 0; stage < Tile::stages - 1; ++stage) load_stage(stage, word, loading);
    int stage = 0;
    int free_stage = Tile::stages - 1;
    for (StageCursor at{tile_mask}; at.taps != 0; at.advance(Tile::row_bytes, depth_bytes_)) {
      const std::uint32_t active =
          __ballot_sync(~0U, lane_mask >> at.tap() & 1) >> warp_row_ / fragment_rows &
          ((1 << M) - 1);
      wait_for_copies<Tile::stages - 2>();
      __syncthreads();
      load_stage(free_stage, word, loading);
      const char* inputs = stages_ + stage * Tile::stage_bytes;
      if (active != 0) {
        Math::template multiply<Tile::row_bytes>(
            sums, inputs + warp_row_ * Tile::row_bytes,
            inputs + (Tile::rows + warp_column_) * Tile::row_bytes, active);
      }
      free_stage = stage;
      stage = stage + 1 == Tile::stages ? 0 : stage + 1;
    }
  }

  /// Fills `sources_[tap of the word][row]` for the taps in `mask`.
  __device__ __forceinline__ void load_sources(int word, std::uint32_t mask) const {
    if (job_.tiles.order == nullptr) {
      for (int row = threadIdx.x; row < Tile::rows; row += threads) {
        const std::int64_t source = first_position_ + row;
        sources_[row] = source < job_.problem.rows ? static_cast<std::int32_t>(source) : -1;
      }
    } else {
      constexpr int per_vector = vector_bytes / sizeof(std::int32_t);
      for (int i = threadIdx.x * per_vector; i < taps_per_mask * Tile::rows;
           i += threads * per_vector) {
        const int bit = i / Tile::rows;
        if ((mask >> bit & 1) == 0) continue;
        copy_async(shared_address(sources_ + i),
                   job_.tiles.inputs + (word * taps_per_mask + bit) * job_.tiles.padded_rows +
                       first_position_ + i % Tile::rows,
                   true);
      }
      close_copy_group();
      wait_for_copies<0>();
    }
    __syncthreads();
  }

  __device__ __forceinline__ void load_stage(int stage, int word, StageCursor& at) const {
    if (at.taps != 0) {
      const int row = threadIdx.x / vectors_per_row;
      const int vector = threadIdx.x % vectors_per_row;
      const int byte = at.byte + vector * vector_bytes;
      const bool inside = byte < depth_bytes_;
      const std::uint32_t target = shared_address(stages_) + stage * Tile::stage_bytes +
                                   swizzled<Tile::row_bytes>(row, vector);

      const char* features = static_cast<const char*>(job_.features) + byte;
      const auto feature_stride = static_cast<int>(job_.feature_stride * sizeof(T));
      const std::int32_t* entries = sources_ + at.tap() * Tile::rows + row;
      gather_vectors<T, Tile::rows / rows_per_pass>(
          target, rows_per_pass * Tile::row_bytes, features, feature_stride, job_.chains,
          [&](int pass) { return inside ? entries[pass * rows_per_pass] : -1; });

      const int channels = job_.problem.out_channels;
      const std::int64_t tap = word * taps_per_mask + at.tap();
      const char* weights = static_cast<const char*>(job_.filter) + byte +
                            (tap * channels + first_column_) * depth_bytes_;
#pragma unroll
      for (int pass = 0; pass < Tile::columns; pass += rows_per_pass) {
        const int column = channel_at(pass + row);
        copy_async(target + (Tile::rows + pass) * Tile::row_bytes, weights + column * depth_bytes_,
                   inside && first_column_ + column < channels);
      }
      at.advance(Tile::row_bytes, depth_bytes_);
    }
    close_copy_group();
  }

  const ConvJob& job_;
  char* stages_;
  std::int32_t* sources_;
  int depth_bytes_;
  std::int64_t first_position_;
  int first_column_;
  int warp_row_;
  int warp_column_;
};

template <class Math, class Tile>
__global__ void __launch_bounds__(Tile::threads) staged_conv(const __grid_constant__ ConvJob job) {
  extern __shared__ __align__(128) char shared[];
  follow_previous_kernel();
  StagedTile<Math, Tile>(job, shared).run();
}

template <class Math, class Tile>
Contractor<ConvJob> staged_kernel(const char* name) {
  return {.name = name,
          .function = staged_conv<Math, Tile>,
          .rows = Tile::rows,
          .columns = Tile::columns,
          .depth = Tile::row_bytes / static_cast<int>(sizeof(typename Math::Element)),
          .threads = Tile::threads,
          .shared_bytes = Tile::stages * Tile::stage_bytes,
          .shared_bytes_per_tap = Tile::rows * static_cast<int>(sizeof(std::int32_t))};
}

}  // namespace pumice::detail::cuda_target
