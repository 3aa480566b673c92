#pragma once

// What differs between compilers inside a kernel, so that portable kernels need not name one.

#include <cstdint>

#include <pumice/half.hpp>
#include <pumice/kernel/target.hpp>

// Unrolls the next loop so that its arrays stay in registers. nvcc's host compiler has no such
// pragma.
#if defined(__CUDA_ARCH__) || defined(__SYCL_DEVICE_ONLY__)
#define PUMICE_UNROLL _Pragma("unroll")
#define PUMICE_KEEP_ROLLED _Pragma("unroll 1")
#define PUMICE_DEVICE_PASS true
#else
#define PUMICE_UNROLL
#define PUMICE_KEEP_ROLLED
#define PUMICE_DEVICE_PASS false
#endif

namespace pumice::detail::PUMICE_TARGET {

/// Whether kernels run on the host's threads, and not on a device.
#ifdef PUMICE_TARGET_CPU
inline constexpr bool runs_on_host = true;
#else
inline constexpr bool runs_on_host = false;
#endif

#ifdef __CUDA_ARCH__
/// Stores 16 bytes, and keeps the cache for other data.
template <class T>
PUMICE_HD void store_streaming(T* target, const T& value) {
  __stcs(reinterpret_cast<uint4*>(target), bit_cast<uint4>(value));
}
/// This work-item's lane, if all 32 of its warp are here. Otherwise -1.
PUMICE_HD inline int lane_in_full_warp() {
  return __activemask() == ~0U ? static_cast<int>(threadIdx.x % 32) : -1;
}
PUMICE_HD inline std::uint32_t max_in_full_warp(std::uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0U, value);
#else
  for (int step = 16; step > 0; step /= 2) value = max(value, __shfl_xor_sync(~0U, value, step));
  return value;
#endif
}
#else
template <class T>
PUMICE_HD void store_streaming(T* target, const T& value) {
  *target = value;
}
PUMICE_HD inline int lane_in_full_warp() { return -1; }
PUMICE_HD inline std::uint32_t max_in_full_warp(std::uint32_t value) { return value; }
#endif

}  // namespace pumice::detail::PUMICE_TARGET
