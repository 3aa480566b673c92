#pragma once

// How a warp multiplies one stage of a tile. Both ways leave sums in the tensor cores' layout: in a
// fragment of 16 rows by 8 columns, lane 4g + t holds columns 2t and 2t + 1 of rows g and g + 8.

#include "backends/cuda/conv/ptx.cuh"
#include "core/jobs/conv.hpp"

namespace pumice::detail::cuda_target {

inline constexpr int fragment_rows = 16;
inline constexpr int fragment_columns = 8;

/// The offset of a vector in a shared array of `RowBytes`-wide rows.
template <int RowBytes>
__device__ __forceinline__ std::uint32_t swizzled(int row, int vector) {
  static_assert(RowBytes == 64 || RowBytes == 128);
  return row * RowBytes + swizzled_vector(row, vector, RowBytes / vector_bytes) * vector_bytes;
}

/// The lane with its bits 1 and 2 swapped. Neighbouring lanes then share both their row's and their
/// column's loads, which shared memory serves in half the time.
__device__ __forceinline__ int paired_lane() {
  const int lane = threadIdx.x % warp_size;
  return (lane & ~6) | (lane & 2) << 1 | (lane >> 1 & 2);
}

template <class T>
struct TensorCores {
  using Element = T;
  using Sum = float;

  __device__ static int lane() { return threadIdx.x % warp_size; }

  /// `inputs` and `weights` are the warp's first rows of the stage. Bit m of `active` is set if row
  /// fragment m has this tap.
  template <int RowBytes, int M, int N>
  __device__ __forceinline__ static void multiply(Sum (&sums)[M][N][4], const char* inputs,
                                                  const char* weights, std::uint32_t active) {
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int vector = 0; vector < RowBytes / vector_bytes; vector += 4) {
      std::uint32_t a[M][2][4];
      std::uint32_t b[N][4];
#pragma unroll
      for (int n = 0; n < N; ++n) {
        load(b[n], weights + n * fragment_columns * RowBytes +
                       swizzled<RowBytes>(lane % 8, vector + lane / 8));
      }
#pragma unroll
      for (int m = 0; m < M; ++m) {
        if (M > 1 && (active >> m & 1) == 0) continue;
#pragma unroll
        for (int step = 0; step < 2; ++step) {
          load(a[m][step], inputs + m * fragment_rows * RowBytes +
                               swizzled<RowBytes>(lane % 16, vector + 2 * step + lane / 16));
        }
#pragma unroll
        for (int step = 0; step < 2; ++step) {
#pragma unroll
          for (int n = 0; n < N; ++n) {
            multiply_fragments<T>(sums[m][n], a[m][step], b[n][2 * step], b[n][2 * step + 1]);
          }
        }
      }
    }
  }

  __device__ __forceinline__ static void load(std::uint32_t (&to)[4], std::uint32_t address) {
    load_matrices(to, address);
    if constexpr (std::is_same_v<T, float>) {
      for (std::uint32_t& value : to) value = round_to_tf32(value);
    }
  }

 private:
  __device__ __forceinline__ static void load(std::uint32_t (&to)[4], const char* address) {
    load(to, shared_address(address));
  }
};

/// For float32: exact products and float64 sums, on tensor cores. A Hopper GPU does these as fast
/// as float32 multiply-adds, and with far fewer instructions and loads.
struct WideTensorCores {
  using Element = float;
  using Sum = double;

  __device__ static int lane() { return threadIdx.x % warp_size; }

  template <int RowBytes, int M, int N>
  __device__ __forceinline__ static void multiply(Sum (&sums)[M][N][4], const char* inputs,
                                                  const char* weights, std::uint32_t active) {
    const int lane = threadIdx.x % warp_size;
#pragma unroll 2
    for (int vector = 0; vector < RowBytes / vector_bytes; vector += 2) {
      double b[N / 2][4];
#pragma unroll
      for (int n = 0; n < N / 2; ++n) {
        load(b[n], weights + n * 2 * fragment_columns * RowBytes +
                       swizzled<RowBytes>(lane / 16 * 8 + lane % 8, vector + lane / 8 % 2));
      }
#pragma unroll
      for (int m = 0; m < M; ++m) {
        if ((active >> m & 1) == 0) continue;
        double a[4];
        load(a, inputs + m * fragment_rows * RowBytes +
                    swizzled<RowBytes>(lane % 16, vector + lane / 16));
#pragma unroll
        for (int n = 0; n < N; ++n) {
          multiply_wide_fragments(sums[m][n], a, {b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]});
        }
      }
    }
  }

 private:
  __device__ __forceinline__ static void load(double (&to)[4], const char* address) {
    std::uint32_t bits[4];
    load_matrices(bits, shared_address(address));
#pragma unroll
    for (int i = 0; i < 4; ++i) to[i] = __uint_as_float(bits[i]);
  }
};

/// IEEE arithmetic, without tensor cores.
template <class T>
struct FusedMultiplyAdd {
  using Element = T;
  using Sum = SumOf<T>;

  __device__ static int lane() { return paired_lane(); }

  template <int RowBytes, int M, int N>
  __device__ __forceinline__ static void multiply(Sum (&sums)[M][N][4], const char* inputs,
                                                  const char* weights, std::uint32_t active) {
    const int lane = paired_lane();
#pragma unroll 1
    for (int vector = 0; vector < RowBytes / vector_bytes; ++vector) {
      Vector b[N][2];
#pragma unroll
      for (int i = 0; i < 2 * N; ++i) {
        b[i / 2][i % 2] = load(weights + i / 2 * fragment_columns * RowBytes +
                               swizzled<RowBytes>(lane % 4 * 2 + i % 2, vector));
      }
#pragma unroll
      for (int m = 0; m < M; ++m) {
        if ((active >> m & 1) == 0) continue;
        const char* row =
            inputs + m * fragment_rows * RowBytes + swizzled<RowBytes>(lane / 4, vector);
        const Vector a[2] = {load(row), load(row + 8 * RowBytes)};
#pragma unroll
        for (int k = 0; k < depth; ++k) {
#pragma unroll
          for (int i = 0; i < 4 * N; ++i) {
            Sum& sum = sums[m][i / 4][i % 4];
            sum = fma(Sum{a[i % 4 / 2].at[k]}, Sum{b[i / 4][i % 2].at[k]}, sum);
          }
        }
      }
    }
  }

 private:
  static constexpr int depth = vector_bytes / sizeof(T);
  struct alignas(vector_bytes) Vector {
    T at[depth];
  };
  __device__ __forceinline__ static Vector load(const char* address) {
    return *reinterpret_cast<const Vector*>(address);
  }
};

}  // namespace pumice::detail::cuda_target
