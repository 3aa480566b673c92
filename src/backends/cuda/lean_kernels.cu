#include "backends/cuda/conv/lean_kernel.cuh"

namespace pumice::detail::cuda_target {
namespace {

template <class T>
std::vector<Contractor<ConvJob>> on_tensor_cores() {
  return {lean_kernel<T, TileShape<128, 32, 32, 32, 64, 2>, 4>("lean-128x32"),
          lean_kernel<T, TileShape<64, 64, 32, 32, 128, 2>, 3>("lean-64x64"),
          lean_kernel<T, TileShape<128, 96, 32, 96, 64, 3>, 2>("lean-128x96"),
          lean_kernel<T, TileShape<64, 128, 32, 64, 128, 2>, 2>("lean-64x128")};
}

}  // namespace

std::vector<Contractor<ConvJob>> lean_kernels(Arithmetic arithmetic) {
  switch (arithmetic) {
    case float16: return on_tensor_cores<Float16>();
    case bfloat16: return on_tensor_cores<BFloat16>();
    case tf32: return on_tensor_cores<float>();
    case float32:
    case float64: break;
  }
  return {};
}

}  // namespace pumice::detail::cuda_target
