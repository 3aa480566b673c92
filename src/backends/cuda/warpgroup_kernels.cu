#include "backends/cuda/conv/warpgroup_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

template <class T>
std::vector<Contractor<ConvJob>> kernels() {
  return {warpgroup_kernel<T, WarpgroupShape<256, 32, 64, 4>>("wg-256x32"),
          warpgroup_kernel<T, WarpgroupShape<256, 32, 64, 8>>("wg-256x32g"),
          warpgroup_kernel<T, WarpgroupShape<256, 64, 128, 4>>("wg-256x64"),
          warpgroup_kernel<T, WarpgroupShape<256, 64, 128, 8>>("wg-256x64g"),
          warpgroup_kernel<T, WarpgroupShape<128, 64, 128, 4>>("wg-128x64"),
          warpgroup_kernel<T, WarpgroupShape<256, 96, 128, 4>>("wg-256x96"),
          warpgroup_kernel<T, WarpgroupShape<128, 96, 128, 4>>("wg-128x96"),
          warpgroup_kernel<T, WarpgroupShape<256, 128, 128, 4>>("wg-256x128"),
          warpgroup_kernel<T, WarpgroupShape<128, 128, 128, 4>>("wg-128x128"),
          warpgroup_kernel<T, WarpgroupShape<128, 128, 128, 8>>("wg-128x128g"),
          warpgroup_kernel<T, WarpgroupShape<128, 256, 128, 2>>("wg-128x256")};
}

}  // namespace

std::vector<Contractor<ConvJob>> warpgroup_kernels(Arithmetic arithmetic) {
  if (arithmetic == float16) return kernels<Float16>();
  return {};
}

}  // namespace pumice::detail::cuda_target
