#pragma once

// Lets the blocks of a convolution pack its filter together, while their first rows are on the way.
// They wait for each other, so the launch must be cooperative.

#include "backends/cuda/conv/hopper_ptx.cuh"
#include "kernels/geometry/filters.hpp"

namespace pumice::detail::cuda_target {

/// The threads of a block that pack. They are its first.
inline constexpr int packing_threads = 2 * warpgroup_size;

PUMICE_HD inline std::int64_t packed_elements(const ConvJob& job) {
  const FilterLayout& layout = job.variant.filter;
  return std::int64_t{job.problem.taps} * layout.panels(job.plain.out_channels) * layout.panel *
         layout.padded_in(job.plain.in_channels);
}

/// Each block counts once when it has packed its part, and again when it has seen that all have.
/// The last count wraps to zero, for the next launch.
__device__ __forceinline__ void count_block(const ConvJob& job) {
  atomicInc(job.counters + 1, 2 * gridDim.x - 1);
}

template <class From, class To>
__device__ __forceinline__ void pack_items(const ConvJob& job) {
  const PackFilter<From, To> pack{job.plain, job.variant.filter, static_cast<To*>(job.filter)};
  const auto items = static_cast<unsigned>(packed_elements(job) / (vector_bytes / sizeof(To)));
  for (unsigned item = blockIdx.x * packing_threads + threadIdx.x; item < items;
       item += gridDim.x * packing_threads) {
    pack(item);
  }
}

/// For every packing thread.
template <class T>
__device__ __forceinline__ void pack_own_part(const ConvJob& job) {
  if constexpr (sizeof(T) == 2) {
    job.plain.narrows ? pack_items<float, T>(job) : pack_items<std::uint16_t, std::uint16_t>(job);
  } else {
    pack_items<std::uint32_t, std::uint32_t>(job);
  }
  meet_first_threads<packing_threads>();
  if (threadIdx.x != 0) return;
  __threadfence();
  count_block(job);
}

/// For the one thread of each block that fetches weights.
__device__ __forceinline__ void wait_for_filter(const ConvJob& job) {
  while (load_acquiring(job.counters + 1) < gridDim.x) {
  }
  count_block(job);
  publish_global_memory();
}

}  // namespace pumice::detail::cuda_target
