#pragma once

#include "backends/sycl/tiles/panels.hpp"
#include "core/formulas/activations.hpp"
#include "core/jobs/conv.hpp"

namespace pumice::detail::sycl_target {

/// Sets the flag that a TileWriter reads.
inline ConvJob with_epilogue_flags(ConvJob job) {
  const std::int64_t bytes = itemsize(job.problem.dtype);
  const auto is_aligned = [&](const void* rows, std::int64_t stride) {
    return (reinterpret_cast<std::intptr_t>(rows) | stride * bytes) % sizeof(RawVector) == 0;
  };
  job.has_lean_epilogue = is_aligned(job.out, job.out_stride | job.problem.out_channels) &&
                          (job.epilogue.residual == nullptr ||
                           is_aligned(job.epilogue.residual, job.epilogue.residual_stride)) &&
                          !job.epilogue.has_rare_activation();
  return job;
}

/// Applies the epilogue to a sheet of sums, and stores them. `rows` has each one's output row, or
/// -1.
template <class T, int Columns, int Items>
class TileWriter {
  using Sum = SumOf<T>;
  static constexpr int lanes = gpu_lanes<T>;
  static constexpr int row_vectors = Columns / lanes;
  static constexpr int rows_per_pass = Items / row_vectors;

 public:
  PUMICE_IN_KERNEL TileWriter(const ConvJob& job, int first_column, unsigned id)
      : job_(job), first_column_(first_column), id_(id) {}

  template <class Sheet>
  PUMICE_IN_KERNEL void write(const Sheet& sheet, const std::int32_t* rows) const {
    if (job_.has_lean_epilogue) return write_vectors(sheet, rows);
    const Epilogue& epilogue = job_.epilogue;
#pragma unroll 1
    for (unsigned i = id_; i < Sheet::rows * Columns; i += Items) {
      const std::int64_t row = rows[i / Columns];
      const int column = first_column_ + static_cast<int>(i % Columns);
      if (row < 0 || column >= job_.problem.out_channels) continue;
      Sum sum = sheet.at[0][i / Columns][i % Columns];
      if (epilogue.scale != nullptr) sum *= static_cast<const Sum*>(epilogue.scale)[column];
      if (epilogue.bias != nullptr) sum += static_cast<const Sum*>(epilogue.bias)[column];
      if (epilogue.residual != nullptr) sum += residual_row(row)[column];
      out_row(row)[column] = static_cast<T>(activate(epilogue.activation, sum));
    }
  }

 private:
  PUMICE_IN_KERNEL T* out_row(std::int64_t row) const {
    return static_cast<T*>(job_.out) + row * job_.out_stride;
  }
  PUMICE_IN_KERNEL const T* residual_row(std::int64_t row) const {
    return static_cast<const T*>(job_.epilogue.residual) + row * job_.epilogue.residual_stride;
  }

  /// An item keeps to one vector of columns, and has the residuals of a few rows in flight at once.
  template <class Sheet>
  PUMICE_IN_KERNEL void write_vectors(const Sheet& sheet, const std::int32_t* rows) const {
    constexpr int batch = lesser(ceil_div(Sheet::rows, rows_per_pass), 4);
    const Epilogue& epilogue = job_.epilogue;
    const int offset = id_ % row_vectors * lanes;
    const int column = first_column_ + offset;
    if (id_ >= rows_per_pass * row_vectors || column >= job_.problem.out_channels) return;
    // Adding a negative zero changes no value, not even a zero's sign.
    const Vector<Sum, lanes> scale = for_columns(epilogue.scale, column, 1);
    const Vector<Sum, lanes> bias = for_columns(epilogue.bias, column, -Sum{0});
#pragma unroll 1
    for (int first = id_ / row_vectors; first < Sheet::rows; first += batch * rows_per_pass) {
      std::int32_t targets[batch];
      RawVector residuals[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int line = first + i * rows_per_pass;
        targets[i] = line < Sheet::rows ? rows[line] : -1;
        residuals[i] = 0;
        if (epilogue.residual == nullptr || targets[i] < 0) continue;
        residuals[i] = *reinterpret_cast<const RawVector*>(residual_row(targets[i]) + column);
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (targets[i] < 0) continue;
        const auto residual = bit_cast<Elements<T>>(residuals[i]);
        Elements<T> out;
#pragma unroll
        for (int c = 0; c < lanes; ++c) {
          constexpr int part = gpu_lanes<Sum>;
          const Vector<Sum> sums =
              sheet.vector_at(first + i * rows_per_pass, offset + c / part * part);
          Sum sum = sums[c % part] * scale[c] + bias[c];
          if (epilogue.residual != nullptr) sum += residual.at[c];
          out.at[c] = static_cast<T>(epilogue.has_relu() ? relu(sum) : sum);
        }
        *reinterpret_cast<RawVector*>(out_row(targets[i]) + column) = bit_cast<RawVector>(out);
      }
    }
  }

  PUMICE_IN_KERNEL static Vector<Sum, lanes> for_columns(const void* values, int column,
                                                         Sum absent) {
    if (values == nullptr) return absent;
    return Run<Sum, lanes>::load(static_cast<const Sum*>(values) + column, lanes);
  }

  const ConvJob& job_;
  int first_column_;
  unsigned id_;
};

}  // namespace pumice::detail::sycl_target
