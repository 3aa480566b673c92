#pragma once

#include <type_traits>

#include <pumice/export.hpp>
#include <pumice/kernel/target.hpp>

#ifdef PUMICE_TARGET_SYCL
#include <sycl/sycl.hpp>
#endif

// Relaxed, device-wide atomics on 32- and 64-bit integers. Each returns the value it found. There
// are none for floats, whose sums would depend on the order of arrival.
namespace pumice::kernel {
inline namespace PUMICE_TARGET {

template <class T>
concept AtomicInteger = std::is_integral_v<T> && (sizeof(T) == 4 || sizeof(T) == 8);

#if defined(__CUDA_ARCH__)
template <class T>
using CudaUnsigned = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
template <class T>
using CudaInteger =
    std::conditional_t<std::is_signed_v<T>, std::make_signed_t<CudaUnsigned<T>>, CudaUnsigned<T>>;
#elif defined(__SYCL_DEVICE_ONLY__)
template <class T>
using SyclAtomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device,
                                    sycl::access::address_space::global_space>;
#endif

/// May return a value that was current a moment ago.
template <AtomicInteger T>
PUMICE_HD T atomic_load(const T* address) {
#if defined(__CUDA_ARCH__)
  return *static_cast<const volatile T*>(address);
#elif defined(__SYCL_DEVICE_ONLY__)
  return SyclAtomic<T>(*const_cast<T*>(address)).load();
#else
  return __atomic_load_n(address, __ATOMIC_RELAXED);
#endif
}

/// Stores `desired` if it finds `expected`.
template <AtomicInteger T>
PUMICE_HD T atomic_compare_exchange(T* address, T expected, T desired) {
#if defined(__CUDA_ARCH__)
  using U = CudaUnsigned<T>;
  return static_cast<T>(
      atomicCAS(reinterpret_cast<U*>(address), static_cast<U>(expected), static_cast<U>(desired)));
#elif defined(__SYCL_DEVICE_ONLY__)
  SyclAtomic<T>(*address).compare_exchange_strong(expected, desired);
  return expected;
#else
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
#endif
}

template <AtomicInteger T>
PUMICE_HD T atomic_add(T* address, T value) {
#if defined(__CUDA_ARCH__)
  using U = CudaUnsigned<T>;
  return static_cast<T>(atomicAdd(reinterpret_cast<U*>(address), static_cast<U>(value)));
#elif defined(__SYCL_DEVICE_ONLY__)
  return SyclAtomic<T>(*address).fetch_add(value);
#else
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
#endif
}

template <AtomicInteger T>
PUMICE_HD T atomic_or(T* address, T value) {
#if defined(__CUDA_ARCH__)
  using U = CudaUnsigned<T>;
  return static_cast<T>(atomicOr(reinterpret_cast<U*>(address), static_cast<U>(value)));
#elif defined(__SYCL_DEVICE_ONLY__)
  return SyclAtomic<T>(*address).fetch_or(value);
#else
  return __atomic_fetch_or(address, value, __ATOMIC_RELAXED);
#endif
}

template <AtomicInteger T>
PUMICE_HD T atomic_min(T* address, T value) {
#if defined(__CUDA_ARCH__)
  using I = CudaInteger<T>;
  return static_cast<T>(atomicMin(reinterpret_cast<I*>(address), static_cast<I>(value)));
#elif defined(__SYCL_DEVICE_ONLY__)
  return SyclAtomic<T>(*address).fetch_min(value);
#else
  T found = atomic_load(address);
  while (value < found && !__atomic_compare_exchange_n(address, &found, value, true,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return found;
#endif
}

template <AtomicInteger T>
PUMICE_HD T atomic_max(T* address, T value) {
#if defined(__CUDA_ARCH__)
  using I = CudaInteger<T>;
  return static_cast<T>(atomicMax(reinterpret_cast<I*>(address), static_cast<I>(value)));
#elif defined(__SYCL_DEVICE_ONLY__)
  return SyclAtomic<T>(*address).fetch_max(value);
#else
  T found = atomic_load(address);
  while (value > found && !__atomic_compare_exchange_n(address, &found, value, true,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return found;
#endif
}

}  // namespace PUMICE_TARGET
}  // namespace pumice::kernel
