#include "backends/cuda/conv/staged_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

/// The lean kernels are quicker, so these serve only tables with chains.
template <class T>
std::vector<Contractor<ConvJob>> on_tensor_cores() {
  return {staged_kernel<TensorCores<T>, TileShape<128, 32, 32, 32, 64, 3>>("mma-128x32"),
          staged_kernel<TensorCores<T>, TileShape<64, 64, 32, 32, 128, 2>>("mma-64x64"),
          staged_kernel<TensorCores<T>, TileShape<128, 128, 64, 64, 64, 2>>("mma-128x128")};
}

template <class Tile>
Contractor<ConvJob> wide_kernel(const char* name) {
  Contractor<ConvJob> kernel = staged_kernel<WideTensorCores, Tile>(name);
  kernel.uses_wide_products = true;
  return kernel;
}

}  // namespace

std::vector<Contractor<ConvJob>> staged_kernels(Arithmetic arithmetic) {
  using Single = FusedMultiplyAdd<float>;
  using Double = FusedMultiplyAdd<double>;
  switch (arithmetic) {
    case float16: return on_tensor_cores<Float16>();
    case bfloat16: return on_tensor_cores<BFloat16>();
    case tf32: return on_tensor_cores<float>();
    case float32:
      return {staged_kernel<Single, TileShape<128, 32, 32, 32, 64, 3>>("fma-128x32"),
              staged_kernel<Single, TileShape<64, 64, 32, 32, 128, 2>>("fma-64x64"),
              staged_kernel<Single, TileShape<64, 128, 64, 32, 64, 3>>("fma-64x128"),
              wide_kernel<TileShape<128, 32, 32, 32, 128, 2>>("wide-128x32"),
              wide_kernel<TileShape<64, 64, 32, 32, 128, 2>>("wide-64x64")};
    case float64: return {staged_kernel<Double, TileShape<64, 64, 32, 32, 128, 2>>("fma-64x64")};
  }
  return {};
}

}  // namespace pumice::detail::cuda_target
