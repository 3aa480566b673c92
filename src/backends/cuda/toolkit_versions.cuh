#pragma once

#include <cuda_runtime.h>

#include <pumice/kernel/check_cuda.hpp>

#include "backends/cuda/toolkit_library.hpp"

namespace pumice::detail {

/// Opens CUDA 12's or 13's file of a library, whichever built Pumice: the functions that it calls
/// are the same in both, and each library has a runtime of its own. 13's needs a driver for 13.
inline ToolkitLibrary open_for_driver(const char* of_12, const char* of_13) {
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "find the driver's version");
  if (driver < 13000) return ToolkitLibrary({of_12});
  return ToolkitLibrary({of_13, of_12});
}

}  // namespace pumice::detail
