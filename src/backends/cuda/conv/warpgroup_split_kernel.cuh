#pragma once

// The filter gradient for Hopper, in 16 bits. Tensor cores read the gathered rows in place, as
// transposed matrices, so the threads only gather and a tile can be twice as wide.

#include "backends/cuda/conv/hopper_ptx.cuh"
#include "backends/cuda/conv/kernel_list.cuh"
#include "backends/cuda/conv/split_pairs.cuh"
#include "backends/cuda/conv/warp_math.cuh"

namespace pumice::detail::cuda_target {

/// Each of two warpgroups sums 64 input channels by `Columns` output channels.
template <class T, int Columns, int Pairs, int Stages>
class WarpgroupSplit {
  /// A stage is cut into panels of [pairs, 64 channels], those of the features first.
  static constexpr int panel_channels = warpgroup_rows;
  static constexpr int row_bytes = panel_channels * sizeof(T);
  static constexpr int panel_bytes = Pairs * row_bytes;
  static constexpr int groups = 2;
  static constexpr int stage_bytes = (groups + Columns / panel_channels) * panel_bytes;
  static constexpr int stage_alignment = 1024;
  /// One stage is being multiplied, and the one before it may still be.
  static constexpr int ahead = Stages - 2;
  static constexpr int pair_slots = 2 * Stages;
  static constexpr int N = Columns / fragment_columns;

 public:
  static constexpr int rows = groups * warpgroup_rows;
  static constexpr int threads = groups * warpgroup_size;
  static constexpr int shared_bytes = Stages * stage_bytes + stage_alignment;
  using PairRing = Pair[pair_slots * Pairs];

  __device__ WarpgroupSplit(const FilterGradientJob& job, Pair* ring, const char* stages)
      : job_(job),
        pairs_(job, ring),
        stages_(round_up(shared_address(stages), std::uint32_t{stage_alignment})) {}

  __device__ __forceinline__ void run() {
    if (pairs_.is_unused()) return;
    pairs_.start(ahead);
#pragma unroll 1
    for (int chunk = 0; chunk < ahead; ++chunk) load_stage(chunk);
    const int group = __shfl_sync(~0U, threadIdx.x / warpgroup_size, 0);
    float sums[1][N][4] = {};
    pin(sums);
#pragma unroll 1
    for (int chunk = 0; pairs_.has(chunk); ++chunk) {
      wait_for_copies<ahead - 1>();
      publish_shared_memory();
      __syncthreads();
      begin_products();
#pragma unroll
      for (int k = 0; k < Pairs; k += 16) {
        const auto panel = [&](int number) {
          return transposed_descriptor(stage_of(chunk) + number * panel_bytes + k * row_bytes,
                                       panel_bytes);
        };
        start_product<T, /*Transposed=*/true>(sums[0], panel(group), panel(groups));
      }
      close_product_group();
      load_stage(chunk + ahead);
      wait_for_products<1>();
    }
    wait_for_products<0>();
    pin(sums);
    wait_for_copies<0>();
    store(sums[0]);
  }

 private:
  __device__ std::uint32_t stage_of(unsigned chunk) const {
    return stages_ + chunk % Stages * stage_bytes;
  }

  /// Also fetches the pairs that are needed when this stage has arrived.
  __device__ __forceinline__ void load_stage(int chunk) const {
    constexpr int vectors = row_bytes / vector_bytes;
    const int vector = threadIdx.x % vectors;
#pragma unroll
    for (int pass = 0; pass < Pairs * vectors / threads && pairs_.has(chunk); ++pass) {
      const int k = (pass * threads + threadIdx.x) / vectors;
      const Pair pair = pairs_.of(chunk)[k];
      std::uint32_t target = stage_of(chunk) + swizzled<row_bytes>(k, vector);
      const auto gather = [&](const void* matrix, std::int64_t stride, int row, int first,
                              int channels, int panels) {
        first += vector * static_cast<int>(vector_bytes / sizeof(T));
        const char* source = row_address(static_cast<const char*>(matrix) + first * sizeof(T), row,
                                         static_cast<int>(stride * sizeof(T)));
#pragma unroll
        for (int panel = 0; panel < panels; ++panel, target += panel_bytes) {
          copy_async(target, source + panel * row_bytes,
                     row >= 0 && first + panel * panel_channels < channels);
        }
      };
      gather(job_.features, job_.feature_stride, pair.entry, pairs_.first_in,
             job_.problem.in_channels, groups);
      gather(job_.gradient, job_.gradient_stride, pair.output, pairs_.first_out,
             job_.problem.out_channels, Columns / panel_channels);
    }
    pairs_.load(chunk + ahead);
    close_copy_group();
  }

  __device__ __forceinline__ void store(const float (&sums)[N][4]) const {
    const int row = threadIdx.x / warp_size * fragment_rows + threadIdx.x % warp_size / 4;
#pragma unroll
    for (int i = 0; i < 2 * N; ++i) {
      const int column = i / 2 * fragment_columns + threadIdx.x % 4 * 2;
      if (auto* place = pairs_.template place<float>(row + i % 2 * 8, column)) {
        *reinterpret_cast<float2*>(place) = {sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]};
      }
    }
  }

  const FilterGradientJob& job_;
  SplitPairs<rows, Columns, Pairs, pair_slots> pairs_;
  std::uint32_t stages_;
};

/// Has static shared memory only where it was built with a body, which is how the loader tells.
template <class Tile, int Resident>
__global__ void __launch_bounds__(Tile::threads, Resident)
    warpgroup_split([[maybe_unused]] const __grid_constant__ FilterGradientJob job) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ char stages[];
  __shared__ typename Tile::PairRing ring;
  follow_previous_kernel();
  Tile(job, ring, stages).run();
#endif
}

template <class T, int Columns, int Pairs, int Stages, int Resident>
Contractor<FilterGradientJob> warpgroup_split_kernel(const char* name) {
  using Tile = WarpgroupSplit<T, Columns, Pairs, Stages>;
  return {.name = name,
          .function = warpgroup_split<Tile, Resident>,
          .rows = Tile::rows,
          .columns = Columns,
          .depth = Pairs,
          .threads = Tile::threads,
          .shared_bytes = Tile::shared_bytes,
          .uses_warpgroups = true};
}

}  // namespace pumice::detail::cuda_target
