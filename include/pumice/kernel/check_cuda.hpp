#pragma once

#include <cuda_runtime.h>

#include <string>

#include <pumice/error.hpp>

namespace pumice::detail {

inline void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, so that it is reported once.
  throw Error(status == cudaErrorMemoryAllocation ? ErrorKind::out_of_memory : ErrorKind::device,
              std::string("CUDA failed to ") + action + ": " + cudaGetErrorString(status));
}

}  // namespace pumice::detail
