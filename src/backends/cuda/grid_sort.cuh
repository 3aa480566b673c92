#pragma once

// A radix sort in one launch, for as many pairs as one resident grid holds in its registers. At
// these sizes CUB's time is that of its five launches, and a network sorts once for every map.

#include <cooperative_groups.h>

#include <cub/block/block_scan.cuh>

#include "core/integer_math.hpp"
#include "core/jobs/primitives.hpp"

namespace pumice::detail::cuda_target {

struct GridSort {
  static constexpr int digit_bits = 9;
  /// One for each digit.
  static constexpr int threads = 1 << digit_bits;
  static constexpr int warps = threads / 32;
  static constexpr int most_items = 8;

  SortPairsJob job;
  /// Pairs in a thread.
  int items;
  /// [blocks, digits].
  std::uint16_t* block_counts;

  __device__ void run() const {
    const auto grid = cooperative_groups::this_grid();
    const int lane = threadIdx.x % 32;
    const int warp = threadIdx.x / 32;
    const int first = (blockIdx.x * warps + warp) * items * 32 + lane;
    const auto holds = [&](int i) { return i < items && first + i * 32 < job.count; };
    auto* sorted_keys = static_cast<std::uint32_t*>(job.sorted_keys);
    __shared__ int counts[warps][threads];
    __shared__ int digit_starts[threads];

    for (int shift = 0; shift < job.bits; shift += digit_bits) {
      if (shift > 0) grid.sync();
      const auto* key_source = shift > 0 ? sorted_keys : static_cast<std::uint32_t*>(job.keys);
      const std::int32_t* value_source = shift > 0 ? job.sorted_values : job.values;
      const std::uint32_t digit_mask = (1U << lesser(int{digit_bits}, job.bits - shift)) - 1;
      std::uint32_t keys[most_items];
      std::int32_t values[most_items];
      int ranks[most_items];
#pragma unroll
      for (int i = 0; i < most_items; ++i) {
        keys[i] = holds(i) ? __ldcg(key_source + first + i * 32) : 0;
        values[i] = holds(i) ? __ldcg(value_source + first + i * 32) : 0;
      }
      for (int digit = lane; digit < threads; digit += 32) counts[warp][digit] = 0;
#pragma unroll
      for (int i = 0; i < most_items; ++i) {
        if (i < items)
          ranks[i] = rank_in_warp(counts[warp], keys[i] >> shift & digit_mask, holds(i));
      }
      __syncthreads();

      int in_block = 0;
      for (auto& warp_counts : counts) {
        const int in_warp = warp_counts[threadIdx.x];
        warp_counts[threadIdx.x] = in_block;
        in_block += in_warp;
      }
      block_counts[blockIdx.x * threads + threadIdx.x] = static_cast<std::uint16_t>(in_block);
      // After this every pair is in a register, so they can be scattered in place.
      grid.sync();
      digit_starts[threadIdx.x] = start_of_own_digit();
      __syncthreads();
#pragma unroll
      for (int i = 0; i < most_items; ++i) {
        if (!holds(i)) continue;
        const std::uint32_t digit = keys[i] >> shift & digit_mask;
        const int place = digit_starts[digit] + counts[warp][digit] + ranks[i];
        sorted_keys[place] = keys[i];
        job.sorted_values[place] = values[i];
      }
    }
  }

  /// How many of the warp's pairs so far have this digit. Counts the present ones.
  __device__ static int rank_in_warp(int* counts, std::uint32_t digit, bool present) {
    unsigned peers = __ballot_sync(~0U, present);
#pragma unroll
    for (int bit = 0; bit < digit_bits; ++bit) {
      const bool is_set = (digit >> bit & 1) != 0;
      peers &= __ballot_sync(~0U, is_set) ^ (is_set ? 0 : ~0U);
    }
    const int ahead = __popc(peers & ((1U << threadIdx.x % 32) - 1));
    __syncwarp();
    const int earlier = counts[digit];
    __syncwarp();
    if (present && ahead == 0) counts[digit] = earlier + __popc(peers);
    return earlier + ahead;
  }

  /// Where this block's pairs with the thread's digit go. Each thread sums a few blocks' counts of
  /// eight digits, so that all the loads are in flight at once.
  __device__ int start_of_own_digit() const {
    constexpr int width = 8;
    constexpr int stripes = threads / width;
    int total[width] = {};
    int before[width] = {};
#pragma unroll 8
    for (unsigned block = threadIdx.x / stripes; block < gridDim.x; block += width) {
      const uint4 read = __ldcg(reinterpret_cast<const uint4*>(block_counts) + block * stripes +
                                threadIdx.x % stripes);
      const std::uint32_t pairs[] = {read.x, read.y, read.z, read.w};
#pragma unroll
      for (int i = 0; i < width; ++i) {
        const int count = pairs[i / 2] >> i % 2 * 16 & 0xffff;
        total[i] += count;
        before[i] += block < blockIdx.x ? count : 0;
      }
    }
    __shared__ int sums[2][width][stripes];
    sums[0][threadIdx.x / stripes][threadIdx.x % stripes] = 0;
    sums[1][threadIdx.x / stripes][threadIdx.x % stripes] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < width; ++i) {
      atomicAdd(&sums[0][i][threadIdx.x % stripes], total[i]);
      atomicAdd(&sums[1][i][threadIdx.x % stripes], before[i]);
    }
    __syncthreads();
    using Scan = cub::BlockScan<int, threads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage scratch;
    int start = 0;
    Scan(scratch).ExclusiveSum(sums[0][threadIdx.x % width][threadIdx.x / width], start);
    return start + sums[1][threadIdx.x % width][threadIdx.x / width];
  }
};

}  // namespace pumice::detail::cuda_target
