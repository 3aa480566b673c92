#pragma once

// The machine instructions that the contractions use, by name.

#include <cstdint>

#include <pumice/half.hpp>
#include <pumice/kernel/launch_cuda.hpp>

namespace pumice::detail::cuda_target {

inline constexpr int warp_size = 32;
/// The widest access that a thread can make.
inline constexpr int vector_bytes = 16;

/// Whether this pass of the compiler is for Turing, whose tensor cores take only float16. A kernel
/// that needs others is never offered there, and would trap.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool is_turing_pass = true;
#else
inline constexpr bool is_turing_pass = false;
#endif

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// In one instruction, which the compiler will not split to keep the product in two registers.
__device__ __forceinline__ const char* row_address(const char* first, int row, int stride_bytes) {
  const char* address = nullptr;
  asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(row), "r"(stride_bytes), "l"(first));
  return address;
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

/// Starts copying a vector to shared memory, or zeros if `present` is false.
__device__ __forceinline__ void copy_async(std::uint32_t target, const void* source, bool present) {
  asm volatile(
      "{.reg .pred absent; setp.eq.s32 absent, %2, 0;"
      " cp.async.cg.shared.global [%0], [%1], 16, absent;}" ::"r"(target),
      "l"(source), "r"(present ? 1 : 0)
      : "memory");
}

/// The same for a vector's first `bytes`, and zeros after them.
__device__ __forceinline__ void copy_async_part(std::uint32_t target, const void* source,
                                                int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(bytes)
               : "memory");
}

/// The same for 8 bytes.
__device__ __forceinline__ void copy_async_small(std::uint32_t target, const void* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(target), "l"(source) : "memory");
}

/// The same for 4 bytes.
__device__ __forceinline__ void copy_async_word(std::uint32_t target, const void* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source) : "memory");
}

__device__ __forceinline__ void close_copy_group() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits until at most `Pending` of this thread's copy groups are unfinished.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

__device__ __forceinline__ std::uint32_t or_in_warp(std::uint32_t bits) {
  return __reduce_or_sync(~0U, bits);
}

__device__ __forceinline__ std::uint32_t least_in_warp(std::uint32_t value) {
  return __reduce_min_sync(~0U, value);
}

#else

// Turing copies through registers, so a copy has finished when its call returns. A read-only load
// may start before the last copy's store, so that several wait together.

template <class Word>
__device__ __forceinline__ void copy_now(std::uint32_t target, const void* source, bool present) {
  *static_cast<Word*>(__cvta_shared_to_generic(target)) =
      present ? __ldg(static_cast<const Word*>(source)) : Word{};
}

__device__ __forceinline__ void copy_async(std::uint32_t target, const void* source, bool present) {
  copy_now<uint4>(target, source, present);
}

/// Only Hopper's kernels copy part of a vector.
__device__ void copy_async_part(std::uint32_t target, const void* source, int bytes);

__device__ __forceinline__ void copy_async_small(std::uint32_t target, const void* source) {
  copy_now<uint2>(target, source, true);
}

__device__ __forceinline__ void copy_async_word(std::uint32_t target, const void* source) {
  copy_now<std::uint32_t>(target, source, true);
}

__device__ __forceinline__ void close_copy_group() {}

template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("" ::: "memory");
}

__device__ __forceinline__ std::uint32_t or_in_warp(std::uint32_t bits) {
  for (int step = warp_size / 2; step > 0; step /= 2) bits |= __shfl_xor_sync(~0U, bits, step);
  return bits;
}

__device__ __forceinline__ std::uint32_t least_in_warp(std::uint32_t value) {
  for (int step = warp_size / 2; step > 0; step /= 2) {
    value = min(value, __shfl_xor_sync(~0U, value, step));
  }
  return value;
}

#endif

/// Four matrices of 8 vectors. Each group of 8 lanes gives the addresses of one.
__device__ __forceinline__ void load_matrices(std::uint32_t (&to)[4], std::uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

__device__ __forceinline__ void load_matrices_transposed(std::uint32_t (&to)[4],
                                                         std::uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

__device__ __forceinline__ std::uint32_t round_to_tf32(std::uint32_t bits) {
  std::uint32_t rounded = 0;
  if constexpr (is_turing_pass) {
    __trap();
  } else {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  }
  return rounded;
}

/// In one instruction, within 2 units in the last place. A subnormal result is zero.
__device__ __forceinline__ float quick_exp2(float x) {
  float result = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

#define PUMICE_MMA(types)                                          \
  asm("mma.sync.aligned.m16n8k8.row.col." types                    \
      " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"       \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(b))

/// Adds a product of 16 rows by 8 columns in 16 bits, one vector deep.
template <class T>
__device__ __forceinline__ void multiply_half_fragments(float (&sums)[4],
                                                        const std::uint32_t (&a)[2],
                                                        std::uint32_t b) {
  if constexpr (std::is_same_v<T, Float16>) {
    PUMICE_MMA("f32.f16.f16.f32");
  } else if constexpr (is_turing_pass) {
    __trap();
  } else {
    PUMICE_MMA("f32.bf16.bf16.f32");
  }
}

#undef PUMICE_MMA

#define PUMICE_MMA(shape_and_types)                                      \
  asm("mma.sync.aligned." shape_and_types                                \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

/// The same, two vectors deep. For float it is in tf32.
template <class T>
__device__ __forceinline__ void multiply_fragments(float (&sums)[4], const std::uint32_t (&a)[4],
                                                   std::uint32_t b0, std::uint32_t b1) {
  if constexpr (is_turing_pass) {
    multiply_half_fragments<T>(sums, {a[0], a[1]}, b0);
    multiply_half_fragments<T>(sums, {a[2], a[3]}, b1);
  } else if constexpr (std::is_same_v<T, Float16>) {
    PUMICE_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    PUMICE_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else {
    PUMICE_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
}

#undef PUMICE_MMA

/// The same in float64, which needs sm_90.
__device__ __forceinline__ void multiply_wide_fragments([[maybe_unused]] double (&sums)[4],
                                                        [[maybe_unused]] const double (&a)[4],
                                                        [[maybe_unused]] const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#endif
}

}  // namespace pumice::detail::cuda_target
