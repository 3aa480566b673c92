#pragma once

// The compiler decides which devices a file's kernels reach. Code that differs by compiler lives in
// a namespace named PUMICE_TARGET, so that the linker cannot merge its variants.
#if defined(__CUDACC__)
#define PUMICE_TARGET cuda_target
#define PUMICE_TARGET_CUDA 1
#elif defined(SYCL_LANGUAGE_VERSION)
#define PUMICE_TARGET sycl_target
#define PUMICE_TARGET_SYCL 1
#else
#define PUMICE_TARGET cpu_target
#define PUMICE_TARGET_CPU 1
#endif
