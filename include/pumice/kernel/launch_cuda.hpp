#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <string>

#include <pumice/error.hpp>
#include <pumice/stream.hpp>

namespace pumice::detail {

inline void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, so that it is reported once.
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::out_of_memory : ErrorKind::device,
              std::string("CUDA failed to ") + action + ": " + cudaGetErrorString(status));
}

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

template <class Functor>
__global__ void __launch_bounds__(cuda_block_size)
    for_each_index(std::int64_t count, const __grid_constant__ Functor functor) {
  const std::int64_t i = std::int64_t{blockIdx.x} * cuda_block_size + threadIdx.x;
  if (i < count) functor(i);
}

template <class Functor>
void launch_on_cuda(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count <= 0) return;
  const CudaDeviceScope scope(stream);
  const auto blocks = static_cast<unsigned>((count + cuda_block_size - 1) / cuda_block_size);
  for_each_index<<<blocks, cuda_block_size, 0, cuda_stream(stream)>>>(count, functor);
  check_cuda(cudaGetLastError(), "launch a kernel");
}

}  // namespace pumice::detail
