// The contractions for Turing. Its copies do not overlap the products, so two stages are enough,
// and they are small enough for a second block to hide the wait.

#include "backends/cuda/conv/split_kernel.cuh"
#include "backends/cuda/conv/staged_kernel.cuh"
#include "backends/cuda/turing.cuh"

namespace pumice::detail::cuda_target {
namespace {

[[maybe_unused]] constexpr int most_shared_bytes = 64 << 10;

__global__ void report_version() {}

template <class Math, int Rows, int Columns>
Contractor<ConvJob> conv_kernel(const char* name) {
  using Tile = TileShape<Rows, Columns, 32, 32, 64, 2>;
  static_assert(Tile::stages * Tile::stage_bytes + taps_per_mask * Rows * sizeof(std::int32_t) <=
                most_shared_bytes);
  return staged_kernel<Math, Tile>(name);
}

template <class T>
std::vector<Contractor<ConvJob>> plain_conv_kernels() {
  return {conv_kernel<FusedMultiplyAdd<T>, 128, 32>("fma-128x32"),
          conv_kernel<FusedMultiplyAdd<T>, 64, 64>("fma-64x64")};
}

template <class Math, int Pairs = 32>
Contractor<FilterGradientJob> gradient_kernel(const char* name) {
  using Tile = SplitShape<64, 32, 32, 1, Pairs, 2>;
  static_assert(SplitTile<Math, Tile>::shared_bytes <= most_shared_bytes);
  return split_kernel<Math, Tile>(name);
}

}  // namespace

bool runs_turing_code(int device) {
  if (!has_turing_code) return false;
  const CudaDeviceScope scope(device);
  cudaFuncAttributes code{};
  check_cuda(cudaFuncGetAttributes(&code, report_version), "load a kernel");
  return code.ptxVersion < 80;
}

std::vector<Contractor<ConvJob>> turing_conv_kernels([[maybe_unused]] Arithmetic arithmetic) {
  if constexpr (has_turing_code) {
    switch (arithmetic) {
      case float16: return {conv_kernel<TensorCores<Float16>, 64, 64>("mma-64x64")};
      case bfloat16: return plain_conv_kernels<BFloat16>();
      case tf32:
      case float32: return plain_conv_kernels<float>();
      case float64: return {conv_kernel<FusedMultiplyAdd<double>, 64, 64>("fma-64x64")};
    }
  }
  return {};
}

std::vector<Contractor<FilterGradientJob>> turing_gradient_kernels(
    [[maybe_unused]] Arithmetic arithmetic) {
  if constexpr (has_turing_code) {
    switch (arithmetic) {
      case float16: return {gradient_kernel<TensorCoreProducts<Float16>>("mma-64")};
      case bfloat16: return {gradient_kernel<FusedProducts<BFloat16>>("fma-64")};
      case tf32:
      case float32: return {gradient_kernel<FusedProducts<float>, 16>("fma-64")};
      case float64: return {gradient_kernel<FusedProducts<double>, 16>("fma-64")};
    }
  }
  return {};
}

}  // namespace pumice::detail::cuda_target
