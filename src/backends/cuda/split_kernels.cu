#include "backends/cuda/conv/split_kernel.cuh"
#include "backends/cuda/conv/warpgroup_split_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

template <class Math>
std::vector<Contractor<FilterGradientJob>> sixteen_bit() {
  using T = typename Math::Element;
  return {split_kernel<Math, SplitShape<32, 32, 32, 8, 128, 4>>("mma-32"),
          split_kernel<Math, SplitShape<64, 64, 32, 4, 64, 5>>("mma-64"),
          split_kernel<Math, SplitShape<96, 48, 48, 2, 64, 3>>("mma-96"),
          split_kernel<Math, SplitShape<128, 64, 32, 1, 32, 5>>("mma-128"),
          warpgroup_split_kernel<T, 128, 32, 6, 2>("wg-128-twice"),
          warpgroup_split_kernel<T, 128, 64, 6, 1>("wg-128"),
          warpgroup_split_kernel<T, 256, 64, 4, 1>("wg-256")};
}

}  // namespace

std::vector<Contractor<FilterGradientJob>> filter_gradient_kernels(Arithmetic arithmetic) {
  using Tf32 = TensorCoreProducts<float>;
  using Single = FusedProducts<float>;
  switch (arithmetic) {
    case float16: return sixteen_bit<TensorCoreProducts<Float16>>();
    case bfloat16: return sixteen_bit<TensorCoreProducts<BFloat16>>();
    case tf32:
      return {split_kernel<Tf32, SplitShape<32, 32, 32, 8, 64, 4>>("tf32-32"),
              split_kernel<Tf32, SplitShape<64, 64, 32, 4, 32, 5>>("tf32-64")};
    case float32:
      return {split_kernel<Single, SplitShape<32, 32, 32, 8, 64, 4>>("fma-32"),
              split_kernel<Single, SplitShape<64, 64, 32, 4, 32, 4>>("fma-64")};
    case float64:
      return {split_kernel<FusedProducts<double>, SplitShape<64, 32, 32, 1, 16, 3>>("fma-64")};
  }
  return {};
}

}  // namespace pumice::detail::cuda_target
