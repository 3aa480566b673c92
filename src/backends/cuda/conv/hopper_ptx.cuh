#pragma once

// Hopper's asynchronous machinery, by name: barriers, bulk copies and warpgroup products.

#include "backends/cuda/conv/ptx.cuh"

namespace pumice::detail::cuda_target {

inline constexpr int warpgroup_size = 4 * warp_size;
inline constexpr int warpgroup_rows = 64;

/// A phase ends when every expected arrival, and every announced byte, has come.
class Barrier {
 public:
  __device__ void expect_arrivals(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(count) : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  /// Arrives once this thread's `copy_async` calls so far have finished.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                 : "memory");
  }
  /// Arrives, and starts a copy that the phase waits for.
  __device__ void arrive_with_copy(std::uint32_t target, const void* source, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::
            "r"(address()),
        "r"(target), "l"(source), "r"(bytes)
        : "memory");
  }
  /// Waits for the end of the phase with this parity. On a new barrier, parity 1 has ended.
  __device__ void wait(std::uint32_t parity) {
    for (std::uint32_t ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          "  selp.u32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

 private:
  __device__ std::uint32_t address() const { return shared_address(&state_); }
  std::uint64_t state_;
};

/// Lets copy engines and tensor cores see what threads have written to shared memory.
__device__ __forceinline__ void publish_shared_memory() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Lets this thread's bulk copies see the writes to global memory that it can see itself.
__device__ __forceinline__ void publish_global_memory() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

/// Later reads see all that was written before the word was.
__device__ __forceinline__ std::uint32_t load_acquiring(const std::uint32_t* word) {
  std::uint32_t value = 0;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

/// As `__syncthreads`, for a block's first `Count` threads alone.
template <int Count>
__device__ __forceinline__ void meet_first_threads() {
  asm volatile("barrier.sync 1, %0;" ::"n"(Count) : "memory");
}

template <int Count>
__device__ __forceinline__ void keep_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Names an array of swizzled rows in shared memory. Adding 1 moves it along by a vector.
template <int RowBytes>
__device__ __forceinline__ std::uint64_t matrix_descriptor(std::uint32_t address) {
  constexpr std::uint64_t swizzle = RowBytes == 128 ? 1 : 2;
  constexpr std::uint64_t eight_rows = 8 * RowBytes / vector_bytes;
  return swizzle << 62 | eight_rows << 32 | 1 << 16 | (address & 0x3ffff) / vector_bytes;
}

/// Names a matrix whose transpose lies in panels of swizzled 128-byte rows.
__device__ __forceinline__ std::uint64_t transposed_descriptor(std::uint32_t address,
                                                               int panel_bytes) {
  return matrix_descriptor<128>(address) +
         (static_cast<std::uint64_t>(panel_bytes / vector_bytes - 1) << 16);
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void close_product_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most `Pending` of this warpgroup's product groups are unfinished.
template <int Pending>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving a use of the sums across this point.
template <int M, int N>
__device__ __forceinline__ void pin(float (&sums)[M][N][4]) {
#pragma unroll
  for (int i = 0; i < M * N * 4; ++i)
    asm volatile("" : "+f"(sums[i / 4 / N][i / 4 % N][i % 4])::"memory");
}

// The operand numbers of the sums of so many columns, after two for the matrices.
// clang-format off
#define PUMICE_SUMS_32 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define PUMICE_SUMS_64 PUMICE_SUMS_32 ", %18, %19, %20, %21" \
  ", %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define PUMICE_SUMS_96 PUMICE_SUMS_64 ", %34, %35, %36, %37" \
  ", %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define PUMICE_SUMS_128 PUMICE_SUMS_96 ", %50, %51, %52, %53" \
  ", %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define PUMICE_SUMS_160 PUMICE_SUMS_128 ", %66, %67, %68, %69" \
  ", %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81"
#define PUMICE_SUMS_192 PUMICE_SUMS_160 ", %82, %83, %84, %85" \
  ", %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define PUMICE_SUMS_224 PUMICE_SUMS_192 ", %98, %99, %100, %101" \
  ", %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113"
#define PUMICE_SUMS_256 PUMICE_SUMS_224 ", %114, %115, %116, %117" \
  ", %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
// clang-format on
#define PUMICE_FRAGMENT(n) "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3])
#define PUMICE_BAND(n) \
  PUMICE_FRAGMENT(n), PUMICE_FRAGMENT((n) + 1), PUMICE_FRAGMENT((n) + 2), PUMICE_FRAGMENT((n) + 3)
#define PUMICE_BANDS(n) PUMICE_BAND(n), PUMICE_BAND((n) + 4)
#define PUMICE_WGMMA_AS(type, transposes, columns, ...)                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type \
               " {" PUMICE_SUMS_##columns "}, %0, %1, 1, 1, 1, " transposes ";"      \
               : "+l"(inputs), "+l"(weights), __VA_ARGS__)
#define PUMICE_WGMMA_IN(type, ...)              \
  if constexpr (Transposed) {                   \
    PUMICE_WGMMA_AS(type, "1, 1", __VA_ARGS__); \
  } else {                                      \
    PUMICE_WGMMA_AS(type, "0, 0", __VA_ARGS__); \
  }
#define PUMICE_WGMMA(columns, ...)                                  \
  if constexpr (N * 8 == (columns) && std::is_same_v<T, Float16>) { \
    PUMICE_WGMMA_IN("f16", columns, __VA_ARGS__)                    \
  } else if constexpr (N * 8 == (columns)) {                        \
    PUMICE_WGMMA_IN("bf16", columns, __VA_ARGS__)                   \
  }

/// Starts adding a product of 64 rows by `N` fragments, two vectors deep. Each warp holds 16 rows.
template <class T, bool Transposed = false, int N>
__device__ __forceinline__ void start_product(float (&sums)[N][4], std::uint64_t inputs,
                                              std::uint64_t weights) {
  static_assert(N == 4 || N == 8 || N == 12 || N == 16 || N == 32);
  PUMICE_WGMMA(32, PUMICE_BAND(0))
  PUMICE_WGMMA(64, PUMICE_BANDS(0))
  PUMICE_WGMMA(96, PUMICE_BANDS(0), PUMICE_BAND(8))
  PUMICE_WGMMA(128, PUMICE_BANDS(0), PUMICE_BANDS(8))
  PUMICE_WGMMA(256, PUMICE_BANDS(0), PUMICE_BANDS(8), PUMICE_BANDS(16), PUMICE_BANDS(24))
}

#define PUMICE_WGMMA_TF32(columns, input_operands, ...)                                           \
  if constexpr (N * 8 == (columns)) {                                                             \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns                                     \
                 "k8.f32.tf32.tf32 {" PUMICE_SUMS_##columns "}, " input_operands ", %1, 1, 1, 1;" \
                 : "+l"(unused), "+l"(weights), __VA_ARGS__                                       \
                 : "r"(inputs[0]), "r"(inputs[1]), "r"(inputs[2]), "r"(inputs[3]));               \
  }

/// The same in tf32, with each warp's inputs in a fragment.
template <int N>
__device__ __forceinline__ void start_tf32_product(float (&sums)[N][4],
                                                   const std::uint32_t (&inputs)[4],
                                                   std::uint64_t weights) {
  static_assert(N == 8 || N == 16);
  std::uint64_t unused = 0;  // Keeps the sums' operand numbers.
  PUMICE_WGMMA_TF32(64, "{%34, %35, %36, %37}", PUMICE_BANDS(0))
  PUMICE_WGMMA_TF32(128, "{%66, %67, %68, %69}", PUMICE_BANDS(0), PUMICE_BANDS(8))
}

}  // namespace pumice::detail::cuda_target
