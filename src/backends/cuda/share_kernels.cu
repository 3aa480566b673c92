#include "backends/cuda/conv/share_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

template <class Math>
std::vector<Contractor<FilterGradientJob>> sixteen_bit() {
  return {share_kernel<Math, ShareShape<32, 32, 32, 8, 128, 4>>("mma-32"),
          share_kernel<Math, ShareShape<64, 64, 32, 4, 64, 5>>("mma-64"),
          share_kernel<Math, ShareShape<96, 48, 48, 2, 64, 3>>("mma-96"),
          share_kernel<Math, ShareShape<128, 64, 64, 1, 32, 5>>("mma-128")};
}

}  // namespace

std::vector<Contractor<FilterGradientJob>> filter_gradient_kernels(Arithmetic arithmetic) {
  using Tf32 = TensorCoreProducts<float>;
  using Single = FusedProducts<float>;
  switch (arithmetic) {
    case float16: return sixteen_bit<TensorCoreProducts<Float16>>();
    case bfloat16: return sixteen_bit<TensorCoreProducts<BFloat16>>();
    case tf32:
      return {share_kernel<Tf32, ShareShape<32, 32, 32, 8, 64, 4>>("tf32-32"),
              share_kernel<Tf32, ShareShape<64, 64, 32, 4, 32, 5>>("tf32-64")};
    case float32:
      return {share_kernel<Single, ShareShape<32, 32, 32, 8, 64, 4>>("fma-32"),
              share_kernel<Single, ShareShape<64, 64, 32, 4, 32, 4>>("fma-64")};
    default:
      return {share_kernel<FusedProducts<double>, ShareShape<64, 32, 32, 1, 16, 3>>("fma-64")};
  }
}

}  // namespace pumice::detail::cuda_target
