// In one launch: each block sums a part of the rows, and the block that ends last adds the parts.

#include "backends/gpu/row_parts.hpp"

namespace pumice::detail::cuda_target {
namespace {

constexpr int threads = 512;

/// Neighbouring threads add a channel's two sums.
template <class Functor, class Sum>
__device__ __forceinline__ void add_parts(const Functor& functor, const Sum* parts, int count,
                                          int values) {
  constexpr int loads = 256 / sizeof(Sum);
  for (int start = 0; start < values; start += threads) {
    const int value = start + static_cast<int>(threadIdx.x);
    Sum total = 0;
    for (int part = 0; value < values && part < count; part += loads) {
      Sum loaded[loads];
#pragma unroll
      for (int i = 0; i < loads; ++i) {
        loaded[i] = part + i < count ? __ldcg(parts + (part + i) * values + value) : 0;
      }
      for (const Sum addend : loaded) total += addend;
    }
    const Sum second = __shfl_down_sync(~0U, total, 1);
    if (value < values && value % 2 == 0) functor.finish(value / 2, total, second);
  }
}

template <class Parts>
__global__ void __launch_bounds__(threads, 1)
    sum_all_rows(const __grid_constant__ Parts parts, std::uint32_t* counter) {
  __shared__ typename Parts::Local local;
  const auto block = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  follow_previous_kernel();
  parts.sum_lane(block, thread, local);
  __syncthreads();
  parts.add_lanes(block, thread, local);
  __threadfence();
  __syncthreads();
  const unsigned last = gridDim.x - 1;
  if (__syncthreads_or(thread == 0 && atomicInc(counter, last) == last) == 0) return;
  __threadfence();
  add_parts(parts.functor, parts.sums, parts.count, 2 * parts.channels);
}

}  // namespace

void run(const Stream& stream, const RowSumJob& job) {
  std::visit(
      [&]<class Functor>(const Functor& functor) {
        using Parts = RowParts<Functor, threads>;
        const Parts parts(functor, job);
        launch_overlapping<sum_all_rows<Parts>>(stream, parts.groups(), threads, parts,
                                                job.counter);
      },
      job.functor);
}

}  // namespace pumice::detail::cuda_target
