#pragma once

#include <cuda_runtime.h>

#include <array>
#include <atomic>
#include <cstdint>

#include <pumice/kernel/check_cuda.hpp>
#include <pumice/stream.hpp>

namespace pumice::detail {

/// Makes a GPU current for a scope, then restores the caller's.
class CudaDeviceScope {
 public:
  explicit CudaDeviceScope(int index) : index_(index) {
    check_cuda(cudaGetDevice(&previous_), "find the current device");
    if (previous_ != index_) check_cuda(cudaSetDevice(index_), "select a device");
  }
  explicit CudaDeviceScope(const Stream& stream) : CudaDeviceScope(stream.device().index()) {}
  ~CudaDeviceScope() {
    if (previous_ != index_) cudaSetDevice(previous_);
  }
  CudaDeviceScope(const CudaDeviceScope&) = delete;
  CudaDeviceScope& operator=(const CudaDeviceScope&) = delete;

 private:
  int index_;
  int previous_ = 0;
};

inline cudaStream_t cuda_stream(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.native());
}

inline constexpr int cuda_block_size = 256;

/// Call first in a kernel whose launch may overlap others: lets the next such kernel be scheduled,
/// and waits until the one before has finished.
__device__ __forceinline__ void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Starts a kernel while the one before it ends, which hides the gap between them. Every thread
/// must first call `follow_previous_kernel`.
template <auto kernel, class... Arguments>
void launch_overlapping(const Stream& stream, std::int64_t blocks, int threads,
                        const Arguments&... arguments) {
  const CudaDeviceScope scope(stream);
  // By the code, not by the GPU: older code lacks the wait. Further GPUs go without overlap.
  static std::array<std::atomic<int>, 16> code_versions{};
  const auto device = static_cast<std::size_t>(stream.device().index());
  if (device < code_versions.size() && code_versions[device] == 0) {
    cudaFuncAttributes code{};
    check_cuda(cudaFuncGetAttributes(&code, kernel), "load a kernel");
    code_versions[device] = code.ptxVersion;
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(threads);
  config.stream = cuda_stream(stream);
  config.attrs = &overlap;
  config.numAttrs = device < code_versions.size() && code_versions[device] >= 90 ? 1 : 0;
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

template <class Functor>
__global__ void __launch_bounds__(cuda_block_size)
    for_each_index(std::int64_t count, const __grid_constant__ Functor functor) {
  const std::int64_t i = std::int64_t{blockIdx.x} * cuda_block_size + threadIdx.x;
  follow_previous_kernel();
  if (i < count) functor(i);
}

template <class Functor>
void launch_on_cuda(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count <= 0) return;
  launch_overlapping<for_each_index<Functor>>(
      stream, (count + cuda_block_size - 1) / cuda_block_size, cuda_block_size, count, functor);
}

}  // namespace pumice::detail
