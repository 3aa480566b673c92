#pragma once

// The filter gradient. A block owns a tile of one split's sums, and gathers both rows of each pair
// through a ring of stages. Pairs are dense, so no work is wasted on absent taps. Where the tile is
// small, layers of warps take turns at the pairs, and are added in order at the end.

#include "backends/cuda/conv/chains.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/outer_products.cuh"
#include "backends/cuda/conv/split_pairs.cuh"

namespace pumice::detail::cuda_target {

template <int Side, int WarpRows, int WarpColumns, int Layers, int Pairs, int Stages>
struct SplitShape {
  static constexpr int side = Side;
  static constexpr int warp_rows = WarpRows;
  static constexpr int warp_columns = WarpColumns;
  static constexpr int layers = Layers;
  static constexpr int pairs = Pairs;
  static constexpr int stages = Stages;
  static constexpr int warps_per_layer = side / warp_rows * (side / warp_columns);
  static constexpr int threads = warps_per_layer * layers * warp_size;
};

template <class Math, class Tile>
class SplitTile {
  using T = typename Math::Element;
  using Sum = SumOf<T>;
  static constexpr int M = Tile::warp_rows / fragment_rows;
  static constexpr int N = Tile::warp_columns / fragment_columns;
  static constexpr int row_bytes = Tile::side * sizeof(T);
  static constexpr int pitch = 2 * row_bytes + Math::padding;
  static constexpr int stage_bytes = Tile::pairs * pitch;
  static constexpr int vectors_per_row = row_bytes / vector_bytes;
  /// A row is copied in this many equal pieces, so that the threads divide evenly.
  static constexpr int pieces = vectors_per_row % 3 == 0 ? 3 : 1;
  static constexpr int pairs_per_pass = Tile::threads / (vectors_per_row / pieces);
  static constexpr int passes = Tile::pairs / pairs_per_pass;
  using Pairs = SplitPairs<Tile::side, Tile::side, Tile::pairs, 2 * Tile::stages>;
  static constexpr int sum_pitch = Tile::side + 8;
  static constexpr int ring_bytes = Tile::stages * stage_bytes;
  static_assert(Tile::pairs % pairs_per_pass == 0 && Tile::pairs <= Tile::threads);
  static_assert(sizeof(T) > 2 || (pairs_per_pass % 8 == 0 && pitch % 128 == 0));

 public:
  static constexpr int shared_bytes = greater<int>(
      ring_bytes + Pairs::ring_bytes, Tile::layers* Tile::side * sum_pitch * sizeof(Sum));

  __device__ SplitTile(const FilterGradientJob& job, char* shared)
      : job_(job), shared_(shared), pairs_(job, reinterpret_cast<Pair*>(shared + ring_bytes)) {}

  __device__ __forceinline__ void run() {
    if (pairs_.is_unused()) return;
    const int warp = threadIdx.x / warp_size;
    const int layer = warp / Tile::warps_per_layer;
    const int row = warp % (Tile::side / Tile::warp_rows) * Tile::warp_rows;
    const int column =
        warp % Tile::warps_per_layer / (Tile::side / Tile::warp_rows) * Tile::warp_columns;
    constexpr int layer_pairs = Tile::pairs / Tile::layers;

    pairs_.start(Tile::stages - 1);
#pragma unroll 1
    for (int chunk = 0; chunk < Tile::stages - 1; ++chunk) load_stage(chunk);

    Sum sums[M][N][4] = {};
    for (int chunk = 0; pairs_.has(chunk); ++chunk) {
      wait_for_copies<Tile::stages - 2>();
      __syncthreads();
      load_stage(chunk + Tile::stages - 1);
      const char* pairs = stage_of(chunk) + layer * layer_pairs * pitch;
      Math::template add<layer_pairs, pitch>(sums, pairs, row * sizeof(T),
                                             row_bytes + column * sizeof(T));
    }
    wait_for_copies<0>();
    __syncthreads();

    auto* layers = reinterpret_cast<Sum*>(shared_);
#pragma unroll
    for (int i = 0; i < M * N * 4; ++i) {
      layers[(layer * Tile::side + row + Math::row_of(i / 4 / N, i % 4)) * sum_pitch + column +
             Math::column_of(i / 4 % N, i % 4)] = sums[i / 4 / N][i / 4 % N][i % 4];
    }
    __syncthreads();
    store(layers);
  }

 private:
  __device__ char* stage_of(unsigned chunk) const {
    return shared_ + chunk % Tile::stages * stage_bytes;
  }

  /// Also fetches the pairs that are needed when this stage has arrived.
  __device__ __forceinline__ void load_stage(int chunk) const {
    if (pairs_.has(chunk)) {
      const int k = threadIdx.x / (vectors_per_row / pieces);
      const Pair* pairs = pairs_.of(chunk) + k;
#pragma unroll
      for (int piece = 0; piece < pieces; ++piece) {
        const int byte =
            piece * row_bytes / pieces + threadIdx.x % (vectors_per_row / pieces) * vector_bytes;
        const int in = pairs_.first_in + byte / static_cast<int>(sizeof(T));
        const int out = pairs_.first_out + byte / static_cast<int>(sizeof(T));
        const std::uint32_t target = shared_address(stage_of(chunk)) + k * pitch;
        const auto gather = [&](std::uint32_t to, const void* matrix, int channel, int channels,
                                std::int64_t stride, const EdgeChains& chains, auto Pair::* row) {
          gather_vectors<T, passes>(
              to, pairs_per_pass * pitch, static_cast<const char*>(matrix) + channel * sizeof(T),
              static_cast<int>(stride * sizeof(T)), chains, [&](int pass) {
                return channel < channels ? pairs[pass * pairs_per_pass].*row : -1;
              });
        };
        gather(target + Math::place(k, byte), job_.features, in, job_.problem.in_channels,
               job_.feature_stride, job_.chains, &Pair::entry);
        gather(target + Math::place(k, row_bytes + byte), job_.gradient, out,
               job_.problem.out_channels, job_.gradient_stride, {}, &Pair::output);
      }
      pairs_.load(chunk + Tile::stages - 1);
    }
    close_copy_group();
  }

  __device__ __forceinline__ void store(const Sum* layers) const {
    constexpr int width = vector_bytes / sizeof(Sum);
    struct alignas(vector_bytes) Vector {
      Sum at[width];
    };
    for (int i = threadIdx.x * width; i < Tile::side * Tile::side; i += Tile::threads * width) {
      const int row = i / Tile::side;
      const int column = i % Tile::side;
      Sum* place = pairs_.template place<Sum>(row, column);
      if (place == nullptr) continue;
      Vector total{};
#pragma unroll
      for (int layer = 0; layer < Tile::layers; ++layer) {
        const auto part = *reinterpret_cast<const Vector*>(
            layers + (layer * Tile::side + row) * sum_pitch + column);
        for (int c = 0; c < width; ++c) total.at[c] += part.at[c];
      }
      *reinterpret_cast<Vector*>(place) = total;
    }
  }

  const FilterGradientJob& job_;
  char* shared_;
  Pairs pairs_;
};

template <class Math, class Tile>
__global__ void __launch_bounds__(Tile::threads, 2)
    sum_split(const __grid_constant__ FilterGradientJob job) {
  extern __shared__ __align__(128) char shared[];
  follow_previous_kernel();
  SplitTile<Math, Tile>(job, shared).run();
}

template <class Math, class Tile>
Contractor<FilterGradientJob> split_kernel(const char* name) {
  return {.name = name,
          .function = sum_split<Math, Tile>,
          .rows = Tile::side,
          .columns = Tile::side,
          .depth = Tile::pairs,
          .threads = Tile::threads,
          .shared_bytes = SplitTile<Math, Tile>::shared_bytes};
}

}  // namespace pumice::detail::cuda_target
