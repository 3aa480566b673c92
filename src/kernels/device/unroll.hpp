#pragma once

// Unrolls the next loop so that its arrays stay in registers. nvcc's host compiler has no such
// pragma.
#if defined(__CUDA_ARCH__) || defined(__SYCL_DEVICE_ONLY__)
#define PUMICE_UNROLL _Pragma("unroll")
#define PUMICE_KEEP_ROLLED _Pragma("unroll 1")
#else
#define PUMICE_UNROLL
#define PUMICE_KEEP_ROLLED
#endif
