#include "backends/cuda/conv/staged_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

template <class Math>
std::vector<Contractor<ConvJob>> sixteen_bit() {
  return {staged_kernel<Math, TileShape<128, 32, 32, 32, 64, 4>>("mma-128x32"),
          staged_kernel<Math, TileShape<128, 64, 32, 64, 128, 3>>("mma-128x64"),
          staged_kernel<Math, TileShape<128, 128, 64, 64, 128, 3>>("mma-128x128"),
          staged_kernel<Math, TileShape<64, 64, 32, 32, 128, 4>>("mma-64x64")};
}

template <class Tile>
Contractor<ConvJob> wide_kernel(const char* name) {
  Contractor<ConvJob> kernel = staged_kernel<WideTensorCores, Tile>(name);
  kernel.uses_wide_products = true;
  return kernel;
}

}  // namespace

std::vector<Contractor<ConvJob>> staged_kernels(Arithmetic arithmetic) {
  using Tf32 = TensorCores<float>;
  using Single = FusedMultiplyAdd<float>;
  using Double = FusedMultiplyAdd<double>;
  switch (arithmetic) {
    case float16: return sixteen_bit<TensorCores<Float16>>();
    case bfloat16: return sixteen_bit<TensorCores<BFloat16>>();
    case tf32:
      return {staged_kernel<Tf32, TileShape<128, 32, 32, 32, 128, 3>>("tf32-128x32"),
              staged_kernel<Tf32, TileShape<128, 64, 32, 64, 128, 2>>("tf32-128x64"),
              staged_kernel<Tf32, TileShape<64, 128, 64, 32, 128, 3>>("tf32-64x128")};
    case float32:
      return {staged_kernel<Single, TileShape<128, 32, 32, 32, 128, 2>>("fma-128x32"),
              staged_kernel<Single, TileShape<64, 64, 32, 32, 128, 2>>("fma-64x64"),
              staged_kernel<Single, TileShape<64, 128, 64, 32, 128, 2>>("fma-64x128"),
              wide_kernel<TileShape<128, 32, 32, 32, 128, 2>>("wide-128x32"),
              wide_kernel<TileShape<64, 64, 32, 32, 128, 2>>("wide-64x64")};
    case float64: return {staged_kernel<Double, TileShape<64, 64, 32, 32, 128, 2>>("fma-64x64")};
  }
  return {};
}

}  // namespace pumice::detail::cuda_target
