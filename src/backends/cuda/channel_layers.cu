#include "backends/cuda/quick_gelu.cuh"
#include "backends/gpu/channel_rows.hpp"

namespace pumice::detail::cuda_target {
namespace {

struct WarpLanes {
  __device__ static float sum(float value, int lane_bits) {
    for (int bit = 0; bit < lane_bits; ++bit) value += __shfl_xor_sync(~0U, value, 1 << bit);
    return value;
  }
  __device__ static float inverse_root(float x) { return rsqrtf(x); }
  __device__ static float gelu(float x) { return quick_gelu(x); }
};

template <class Rows>
__global__ void __launch_bounds__(cuda_block_size) map_rows(const __grid_constant__ Rows rows) {
  follow_previous_kernel();
  rows.run(std::int64_t{blockIdx.x} * cuda_block_size + threadIdx.x, WarpLanes{});
}

}  // namespace

void run(const Stream& stream, const ChannelsJob& job) {
  run_channel_layers(stream, job, [&]<class Rows>(std::int64_t items, const Rows& rows) {
    launch_overlapping<map_rows<Rows>>(stream, ceil_div(items, cuda_block_size), cuda_block_size,
                                       rows);
  });
}

}  // namespace pumice::detail::cuda_target
