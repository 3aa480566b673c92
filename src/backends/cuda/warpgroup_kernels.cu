#include "backends/cuda/conv/warpgroup_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

template <class T>
std::vector<Contractor<ConvJob>> sixteen_bit() {
  return {warpgroup_kernel<T, WarpgroupShape<256, 32, 64>>("wg-256x32"),
          warpgroup_kernel<T, WarpgroupShape<256, 64, 128>>("wg-256x64"),
          warpgroup_kernel<T, WarpgroupShape<128, 64, 128>>("wg-128x64"),
          warpgroup_kernel<T, WarpgroupShape<256, 96, 128>>("wg-256x96"),
          warpgroup_kernel<T, WarpgroupShape<256, 96, 64>>("wg-256x96-shallow"),
          warpgroup_kernel<T, WarpgroupShape<128, 128, 128>>("wg-128x128"),
          // One product this wide needs more registers than 512 threads can start with.
          warpgroup_kernel<T, WarpgroupShape<128, 256, 128, 2>>("wg-128x256")};
}

}  // namespace

std::vector<Contractor<ConvJob>> warpgroup_kernels(Arithmetic arithmetic) {
  switch (arithmetic) {
    case float16: return sixteen_bit<Float16>();
    case bfloat16: return sixteen_bit<BFloat16>();
    case tf32:
      return {warpgroup_kernel<float, WarpgroupShape<256, 64, 128>>("wg-256x64"),
              warpgroup_kernel<float, WarpgroupShape<128, 128, 128>>("wg-128x128")};
    case float32:
    case float64: break;
  }
  return {};
}

}  // namespace pumice::detail::cuda_target
