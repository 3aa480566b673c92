#pragma once

// How a warp adds the outer products of `Pairs` staged pairs to its `16 M` by `8 N` sums. A pair's
// two rows lie `Pitch` bytes after the last pair's; `padding` or `place` spreads them over the
// banks.

#include "backends/cuda/conv/warp_math.cuh"

namespace pumice::detail::cuda_target {

template <class T>
struct TensorCoreProducts {
  using Element = T;
  /// A copy to shared memory fetches half as much again unless it fills whole sectors of 32 bytes,
  /// which the padding for 16 bits would prevent. So those are swizzled instead.
  static constexpr int padding = sizeof(T) == 2 ? 0 : 8 * sizeof(T);

  /// Where a byte of a pair's rows is staged.
  __device__ static int place(int pair, int byte) {
    return sizeof(T) == 2 ? byte ^ (pair & 7) * vector_bytes : byte;
  }

  /// Where `sums[m][n][i]` belongs.
  __device__ static int row_of(int m, int i) {
    return m * fragment_rows + i / 2 * 8 + threadIdx.x % warp_size / 4;
  }
  __device__ static int column_of(int n, int i) {
    return n * fragment_columns + threadIdx.x % 4 * 2 + i % 2;
  }

  template <int Pairs, int Pitch, int M, int N>
  __device__ __forceinline__ static void add(float (&sums)[M][N][4], const char* pairs, int inputs,
                                             int gradients) {
    constexpr int depth = 2 * vector_bytes / sizeof(T);
#pragma unroll
    for (int k = 0; k < Pairs; k += depth) {
      std::uint32_t a[M][4];
      std::uint32_t b[N / 2][4];
#pragma unroll
      for (int m = 0; m < M; ++m)
        load<Pitch, true>(a[m], pairs + k * Pitch, inputs + m * 16 * sizeof(T));
#pragma unroll
      for (int n = 0; n < N / 2; ++n) {
        load<Pitch, false>(b[n], pairs + k * Pitch, gradients + n * 16 * sizeof(T));
      }
#pragma unroll
      for (int i = 0; i < M * N; ++i) {
        const int n = i % N;
        multiply_fragments<T>(sums[i / N][n], a[i / N], b[n / 2][n % 2 * 2],
                              b[n / 2][n % 2 * 2 + 1]);
      }
    }
  }

 private:
  /// The four quarters of 16 channels by two vectors of pairs, in either order.
  template <int Pitch, bool ChannelsFirst>
  __device__ __forceinline__ static void load(std::uint32_t (&to)[4], const char* first_pair,
                                              int byte) {
    const auto quarter = [&](int q, int pair) {
      pair += (ChannelsFirst ? q / 2 : q % 2) * static_cast<int>(vector_bytes / sizeof(T));
      const int along = (ChannelsFirst ? q % 2 : q / 2) * 8 * static_cast<int>(sizeof(T));
      return first_pair + pair * Pitch + place(pair, byte + along);
    };
    const int lane = threadIdx.x % warp_size;
    if constexpr (sizeof(T) == 2) {
      load_matrices_transposed(to, shared_address(quarter(lane / 8, lane % 8)));
    } else {
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        to[q] =
            round_to_tf32(reinterpret_cast<const std::uint32_t*>(quarter(q, lane % 4))[lane / 4]);
      }
    }
  }
};

/// IEEE arithmetic. A lane's rows, and its columns, come in runs of four.
template <class T>
struct FusedProducts {
  using Element = T;
  using Sum = SumOf<T>;
  static constexpr int padding = 0;

  __device__ static int place(int /*pair*/, int byte) { return byte; }

  __device__ static int row_of(int m, int i) {
    return m / 2 * 32 + paired_lane() / 4 * 4 + m % 2 * 2 + i / 2;
  }
  __device__ static int column_of(int n, int i) {
    return n / 2 * 16 + paired_lane() % 4 * 4 + n % 2 * 2 + i % 2;
  }

  template <int Pairs, int Pitch, int M, int N>
  __device__ __forceinline__ static void add(Sum (&sums)[M][N][4], const char* pairs, int inputs,
                                             int gradients) {
#pragma unroll 4
    for (int k = 0; k < Pairs; ++k) {
      Four a[M / 2];
      Four b[N / 2];
#pragma unroll
      for (int m = 0; m < M; m += 2) a[m / 2] = load(pairs + k * Pitch + inputs, row_of(m, 0));
#pragma unroll
      for (int n = 0; n < N; n += 2)
        b[n / 2] = load(pairs + k * Pitch + gradients, column_of(n, 0));
#pragma unroll
      for (int i = 0; i < M * N * 4; ++i) {
        const int m = i / 4 / N;
        const int n = i / 4 % N;
        Sum& sum = sums[m][n][i % 4];
        sum =
            fma(Sum{a[m / 2].at[m % 2 * 2 + i % 4 / 2]}, Sum{b[n / 2].at[n % 2 * 2 + i % 2]}, sum);
      }
    }
  }

 private:
  struct alignas(sizeof(T) == 2 ? 8 : vector_bytes) Four {
    T at[4];
  };
  __device__ __forceinline__ static Four load(const char* row, int channel) {
    return *reinterpret_cast<const Four*>(row + channel * sizeof(T));
  }
};

}  // namespace pumice::detail::cuda_target
