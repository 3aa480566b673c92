#pragma once

// From a warp's sums to the output rows, without shared memory.

#include "backends/cuda/conv/warp_math.cuh"
#include "backends/cuda/quick_gelu.cuh"
#include "core/formulas/activations.hpp"
#include "core/jobs/conv.hpp"

namespace pumice::detail::cuda_target {

inline constexpr int run_columns = 8;
/// Four fragments, in which each lane holds one run.
inline constexpr int band_columns = 32;

template <class T>
struct alignas(vector_bytes) Run {
  T at[run_columns];
};

/// The two output rows that a lane holds of a fragment. -1 for none.
struct OutputRows {
  std::int32_t at[2];
};

/// Sets the job's two flags. A kernel that worked them out itself would need more registers.
inline ConvJob with_epilogue_flags(ConvJob job) {
  const Epilogue& epilogue = job.epilogue;
  const auto is_aligned = [&](const void* pointer, std::int64_t stride) {
    const std::int64_t row_bytes = pointer != nullptr ? stride * itemsize(job.problem.dtype) : 0;
    return (reinterpret_cast<std::uintptr_t>(pointer) | row_bytes) % vector_bytes == 0;
  };
  job.has_aligned_rows = is_aligned(job.out, job.out_stride) &&
                         is_aligned(epilogue.residual, epilogue.residual_stride) &&
                         is_aligned(epilogue.scale, 0) && is_aligned(epilogue.bias, 0);
  const bool has_quick_gelu =
      epilogue.activation.kind == Activation::Kind::gelu && itemsize(job.problem.dtype) == 2;
  job.has_lean_epilogue =
      job.has_aligned_rows && (!epilogue.has_rare_activation() || has_quick_gelu);
  return job;
}

/// The fragments' columns must have been placed by `channel_at`.
template <class T>
class TileWriter {
  using Sum = SumOf<T>;

 public:
  __device__ TileWriter(const ConvJob& job, int lane) : job_(job), lane_(lane) {}

  /// Of a sorted position. -1 for none.
  __device__ std::int32_t output_row(std::int64_t position) const {
    if (job_.tiles.order != nullptr) return __ldg(job_.tiles.order + position);
    return position < job_.problem.rows ? static_cast<std::int32_t>(position) : -1;
  }

  /// For the fragment that starts at this sorted position.
  __device__ __forceinline__ OutputRows rows_at(std::int64_t position) const {
    position += lane_ / 4;
    return {{output_row(position), output_row(position + 8)}};
  }

  template <int M, int N>
  __device__ __forceinline__ void store(const Sum (&sums)[M][N][4], const OutputRows (&rows)[M],
                                        int first_column) const {
    const int column = first_column + lane_ % 4 * run_columns;
    if (job_.has_lean_epilogue) {
      if (sizeof(T) == 2 && job_.epilogue.has_rare_activation()) {
        store_whole<true>(sums, rows, column);
      } else {
        store_whole<false>(sums, rows, column);
      }
      if (job_.problem.out_channels % run_columns != 0) store_rest(sums, rows, column);
      return;
    }
#pragma unroll
    for (int band = 0; band < N / 4; ++band) {
      const int first = column + band * band_columns;
      if (first >= job_.problem.out_channels) continue;
#pragma unroll
      for (int r = 0; r < 2 * M; ++r) {
        store_run(job_, run_of(sums, r, band), rows[r / 2].at[r % 2], first);
      }
    }
  }

 private:
  __device__ bool is_whole(int column) const {
    return column + run_columns <= job_.problem.out_channels;
  }

  template <int M, int N>
  __device__ __forceinline__ static Run<Sum> run_of(const Sum (&sums)[M][N][4], int r, int band) {
    Run<Sum> run;
#pragma unroll
    for (int c = 0; c < run_columns; ++c)
      run.at[c] = sums[r / 2][band * 4 + c / 2][r % 2 * 2 + c % 2];
    return run;
  }

  __device__ static Sum before_activation(Sum sum, Sum scale, Sum bias, T residual) {
    return fma(sum, scale, bias) + static_cast<Sum>(residual);
  }

  __device__ static Run<Sum> channel_values(const void* values, int column, Sum otherwise) {
    if (values != nullptr) {
      return *reinterpret_cast<const Run<Sum>*>(static_cast<const Sum*>(values) + column);
    }
    Run<Sum> run;
    for (Sum& value : run.at) value = otherwise;
    return run;
  }

  __device__ static Sum bias_of(const Epilogue& epilogue, int column) {
    if (epilogue.has_narrow_bias) return static_cast<const T*>(epilogue.bias)[column];
    return epilogue.bias != nullptr ? static_cast<const Sum*>(epilogue.bias)[column] : 0;
  }

  __device__ static Run<Sum> bias_at(const Epilogue& epilogue, int column) {
    if (epilogue.bias == nullptr) return {};
    if (sizeof(T) > 2 || !epilogue.has_narrow_bias) return channel_values(epilogue.bias, column, 0);
    const auto narrow =
        *reinterpret_cast<const Run<T>*>(static_cast<const T*>(epilogue.bias) + column);
    Run<Sum> run;
#pragma unroll
    for (int c = 0; c < run_columns; ++c) run.at[c] = narrow.at[c];
    return run;
  }

  /// Stores the runs that are whole, after GELU, or else after ReLU or nothing.
  template <bool HasGelu, int M, int N>
  __device__ __forceinline__ void store_whole(const Sum (&sums)[M][N][4],
                                              const OutputRows (&rows)[M], int column) const {
    constexpr int bands = N / 4;
    // Loads come in batches before any store: the output may be the residual, so none could pass.
    constexpr int batch = lesser(bands, greater(1, 8 / static_cast<int>(M * sizeof(T))));
    const auto* residual = static_cast<const T*>(job_.epilogue.residual);
    Run<T> addends[batch][2 * M];
#pragma unroll
    for (int band = 0; band < bands; ++band, column += band_columns) {
#pragma unroll
      for (int i = 0; band % batch == 0 && i < lesser(batch, bands - band) * 2 * M; ++i) {
        const std::int32_t row = rows[i / 2 % M].at[i % 2];
        const int ahead = column + i / (2 * M) * band_columns;
        Run<T>& addend = addends[i / (2 * M)][i % (2 * M)];
        addend = {};
        if (residual == nullptr || row < 0 || !is_whole(ahead)) continue;
        addend = *reinterpret_cast<const Run<T>*>(residual + row * job_.epilogue.residual_stride +
                                                  ahead);
      }
      if (!is_whole(column)) return;
      const Run<Sum> scale = channel_values(job_.epilogue.scale, column, 1);
      const Run<Sum> bias = bias_at(job_.epilogue, column);
#pragma unroll
      for (int r = 0; r < 2 * M; ++r) {
        const Run<Sum> run = run_of(sums, r, band);
        Run<T> values = addends[band % batch][r];
#pragma unroll
        for (int c = 0; c < run_columns; ++c) {
          const Sum value = before_activation(run.at[c], scale.at[c], bias.at[c], values.at[c]);
          values.at[c] = static_cast<T>(HasGelu                    ? quick_gelu(value)
                                        : job_.epilogue.has_relu() ? relu(value)
                                                                   : value);
        }
        const std::int32_t row = rows[r / 2].at[r % 2];
        if (row < 0) continue;
        *reinterpret_cast<Run<T>*>(static_cast<T*>(job_.out) + row * job_.out_stride + column) =
            values;
      }
    }
  }

  /// Stores each row's last run, which is not whole, if this lane holds it.
  template <int M, int N>
  __device__ __forceinline__ void store_rest(const Sum (&sums)[M][N][4],
                                             const OutputRows (&rows)[M], int column) const {
    const int count = job_.problem.out_channels % run_columns;
    const int first = job_.problem.out_channels - count;
    if (first < column || first >= column + N / 4 * band_columns) return;
    if ((first - column) % band_columns != 0) return;
    Run<Sum> runs[2 * M];
#pragma unroll
    for (int i = 0; i < N / 4 * 2 * M; ++i) {
      const int band = i / (2 * M);
      if (band == 0 || column + band * band_columns == first) {
        runs[i % (2 * M)] = run_of(sums, i % (2 * M), band);
      }
    }
    const Epilogue& epilogue = job_.epilogue;
    const auto* residual = static_cast<const T*>(epilogue.residual);
    // Every load comes before any store. Those past the run's end repeat its last.
    Run<Sum> scale;
    Run<Sum> bias;
    Run<T> addends[2 * M] = {};
#pragma unroll
    for (int c = 0; c + 1 < run_columns; ++c) {
      const int at = first + lesser(c, count - 1);
      scale.at[c] = epilogue.scale != nullptr ? static_cast<const Sum*>(epilogue.scale)[at] : 1;
      bias.at[c] = bias_of(epilogue, at);
#pragma unroll
      for (int r = 0; r < 2 * M; ++r) {
        const std::int32_t row = rows[r / 2].at[r % 2];
        if (residual != nullptr && row >= 0)
          addends[r].at[c] = residual[row * epilogue.residual_stride + at];
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * M * (run_columns - 1); ++i) {
      const int r = i % (2 * M);
      const int c = i / (2 * M);
      if (c >= count) return;
      Sum value = before_activation(runs[r].at[c], scale.at[c], bias.at[c], addends[r].at[c]);
      if (epilogue.has_relu()) value = relu(value);
      if (sizeof(T) == 2 && epilogue.has_rare_activation()) value = quick_gelu(value);
      const std::int32_t row = rows[r / 2].at[r % 2];
      if (row >= 0)
        static_cast<T*>(job_.out)[row * job_.out_stride + first + c] = static_cast<T>(value);
    }
  }

  /// For a rare activation, or rows that do not start whole vectors.
  __device__ __noinline__ static void store_run(const ConvJob& job, Run<Sum> run, std::int32_t row,
                                                int column) {
    const int count = job.problem.out_channels - column;
    if (row < 0) return;
    const Epilogue& epilogue = job.epilogue;
    const bool whole = job.has_aligned_rows && count >= run_columns;
    const auto* residual = static_cast<const T*>(epilogue.residual);
    if (residual != nullptr) residual += row * epilogue.residual_stride + column;
    if (whole) {
      const Run<T> addends = residual ? *reinterpret_cast<const Run<T>*>(residual) : Run<T>{};
      const Run<Sum> scale = channel_values(epilogue.scale, column, 1);
      const Run<Sum> bias = bias_at(epilogue, column);
#pragma unroll
      for (int c = 0; c < run_columns; ++c) {
        run.at[c] = before_activation(run.at[c], scale.at[c], bias.at[c], addends.at[c]);
      }
    } else {
      const auto* scale = static_cast<const Sum*>(epilogue.scale);
#pragma unroll
      for (int c = 0; c < run_columns; ++c) {
        if (c >= count) continue;
        run.at[c] = before_activation(run.at[c], scale ? scale[column + c] : 1,
                                      bias_of(epilogue, column + c), residual ? residual[c] : T{});
      }
    }
    const auto apply = [&](auto function) {
    // Unrolled, the formulas would double the kernel. Rotating keeps the run in registers.
#pragma unroll 1
      for (int done = 0; done < run_columns; done += 2) {
        const Run<Sum> old = run;
#pragma unroll
        for (int c = 0; c < run_columns; ++c) {
          run.at[c] = c + 2 < run_columns ? old.at[c + 2] : function(old.at[c + 2 - run_columns]);
        }
      }
    };
    if (sizeof(T) == 2 && epilogue.activation.kind == Activation::Kind::gelu) {
      apply([](Sum x) { return quick_gelu(x); });
    } else {
      with_activation<Sum>(epilogue.activation, apply);
    }

    Run<T> values;
    T* out = static_cast<T*>(job.out) + row * job.out_stride + column;
#pragma unroll
    for (int c = 0; c < run_columns; ++c) {
      values.at[c] = static_cast<T>(run.at[c]);
      if (!whole && c < count) out[c] = values.at[c];
    }
    if (whole) *reinterpret_cast<Run<T>*>(out) = values;
  }

  const ConvJob& job_;
  int lane_;
};

}  // namespace pumice::detail::cuda_target
