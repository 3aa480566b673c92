#pragma once

// The filter gradient. A block owns a tile of one split's sums, and gathers both rows of each pair
// through a ring of stages. Pairs are dense, so no work is wasted on absent taps. Where the tile is
// small, layers of warps take turns at the pairs, and are added in order at the end.

#include "backends/cuda/conv/chains.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/outer_products.cuh"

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
  static constexpr int pair_slots = 2 * Tile::stages;
  static constexpr int sum_pitch = Tile::side + 8;
  static constexpr int ring_bytes = Tile::stages * stage_bytes;
  static_assert(Tile::pairs % pairs_per_pass == 0 && Tile::pairs <= Tile::threads);

 public:
  static constexpr int shared_bytes =
      greater<int>(ring_bytes + pair_slots * Tile::pairs * sizeof(Pair),
                   Tile::layers* Tile::side * sum_pitch * sizeof(Sum));

  __device__ SplitTile(const FilterGradientJob& job, char* shared) : job_(job), shared_(shared) {
    const unsigned across = ceil_div(job.problem.out_channels, Tile::side);
    const unsigned down = ceil_div(job.problem.in_channels, Tile::side);
    index_ = static_cast<int>(blockIdx.x / across / down);
    first_in_ = static_cast<int>(blockIdx.x / across % down) * Tile::side;
    first_out_ = static_cast<int>(blockIdx.x % across) * Tile::side;
    split_ = job.pairs.split(index_);
  }

  __device__ __forceinline__ void run() {
    if (split_.step == 0) return;
    const int warp = threadIdx.x / warp_size;
    const int layer = warp / Tile::warps_per_layer;
    const int row = warp % (Tile::side / Tile::warp_rows) * Tile::warp_rows;
    const int column =
        warp % Tile::warps_per_layer / (Tile::side / Tile::warp_rows) * Tile::warp_columns;
    constexpr int layer_pairs = Tile::pairs / Tile::layers;

    for (int chunk = 0; chunk < Tile::stages - 1; ++chunk) load_pairs(chunk);
    close_copy_group();
    wait_for_copies<0>();
    __syncthreads();
#pragma unroll 1
    for (int chunk = 0; chunk < Tile::stages - 1; ++chunk) load_stage(chunk);

    Sum sums[M][N][4] = {};
    for (int chunk = 0; pairs_from(chunk) > 0; ++chunk) {
      wait_for_copies<Tile::stages - 2>();
      __syncthreads();
      load_stage(chunk + Tile::stages - 1);
      const char* pairs = stage_of(chunk) + layer * layer_pairs * pitch;
      Math::template add<layer_pairs, pitch>(sums, pairs + row * sizeof(T),
                                             pairs + row_bytes + column * sizeof(T));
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
  __device__ std::int64_t first_pair(int chunk) const {
    return split_.begin + std::int64_t{chunk} * split_.step;
  }
  __device__ int pairs_from(int chunk) const {
    return static_cast<int>(split_.end - first_pair(chunk));
  }
  __device__ char* stage_of(unsigned chunk) const {
    return shared_ + chunk % Tile::stages * stage_bytes;
  }
  __device__ Pair* pairs_of(unsigned chunk) const {
    return reinterpret_cast<Pair*>(shared_ + ring_bytes) + chunk % pair_slots * Tile::pairs;
  }

  __device__ __forceinline__ void load_pairs(int chunk) const {
    const auto k = static_cast<int>(threadIdx.x);
    if (k >= Tile::pairs) return;
    Pair& slot = pairs_of(chunk)[k];
    if (k >= pairs_from(chunk)) {
      slot = {-1, -1};
    } else if (job_.pairs.pairs == nullptr) {
      slot = job_.pairs.pair(first_pair(chunk) + k);
    } else {
      copy_async_small(shared_address(&slot), job_.pairs.pairs + first_pair(chunk) + k);
    }
  }

  /// Also fetches the pairs that are needed when this stage has arrived.
  __device__ __forceinline__ void load_stage(int chunk) const {
    if (pairs_from(chunk) > 0) {
      const int k = threadIdx.x / (vectors_per_row / pieces);
      const Pair* pairs = pairs_of(chunk) + k;
#pragma unroll
      for (int piece = 0; piece < pieces; ++piece) {
        const int byte =
            piece * row_bytes / pieces + threadIdx.x % (vectors_per_row / pieces) * vector_bytes;
        const int in = first_in_ + byte / static_cast<int>(sizeof(T));
        const int out = first_out_ + byte / static_cast<int>(sizeof(T));
        const std::uint32_t target = shared_address(stage_of(chunk)) + k * pitch + byte;
        const auto gather = [&](std::uint32_t to, const void* matrix, int channel, int channels,
                                std::int64_t stride, const EdgeChains& chains, auto Pair::* row) {
          gather_vectors<T, passes>(
              to, pairs_per_pass * pitch, static_cast<const char*>(matrix) + channel * sizeof(T),
              static_cast<int>(stride * sizeof(T)), chains, [&](int pass) {
                return channel < channels ? pairs[pass * pairs_per_pass].*row : -1;
              });
        };
        gather(target, job_.features, in, job_.problem.in_channels, job_.feature_stride,
               job_.chains, &Pair::entry);
        gather(target + row_bytes, job_.gradient, out, job_.problem.out_channels,
               job_.gradient_stride, {}, &Pair::output);
      }
      load_pairs(chunk + Tile::stages - 1);
    }
    close_copy_group();
  }

  __device__ __forceinline__ void store(const Sum* layers) const {
    constexpr int width = vector_bytes / sizeof(Sum);
    struct alignas(vector_bytes) Vector {
      Sum at[width];
    };
    const int in = job_.problem.in_channels;
    const int out = job_.problem.out_channels;
    for (int i = threadIdx.x * width; i < Tile::side * Tile::side; i += Tile::threads * width) {
      const int row = i / Tile::side;
      const int column = i % Tile::side;
      if (first_in_ + row >= in || first_out_ + column >= out) continue;
      Vector total{};
#pragma unroll
      for (int layer = 0; layer < Tile::layers; ++layer) {
        const auto part = *reinterpret_cast<const Vector*>(
            layers + (layer * Tile::side + row) * sum_pitch + column);
        for (int c = 0; c < width; ++c) total.at[c] += part.at[c];
      }
      *reinterpret_cast<Vector*>(static_cast<Sum*>(job_.sums) + first_out_ + column +
                                 (std::int64_t{index_} * in + first_in_ + row) * out) = total;
    }
  }

  const FilterGradientJob& job_;
  char* shared_;
  int index_;
  int first_in_;
  int first_out_;
  PairSplit split_;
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
