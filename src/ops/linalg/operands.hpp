#pragma once

// The checks and conversions that the linalg ops share.

#include <limits>

#include <pumice/ops/operand.hpp>

#include "core/jobs/linalg.hpp"
#include "core/op_stream.hpp"
#include "ops/batch.hpp"

namespace pumice::detail {

inline constexpr std::int64_t largest_matrix_side = std::numeric_limits<int>::max();

/// The dtype that `op` computes in, given `a` alone.
inline DType solver_dtype(const char* op, const Tensor& a) {
  if (a.dtype() == DType::float16 || a.dtype() == DType::bfloat16) {
    fail(ErrorKind::type, op, ": got ", a.dtype(),
         ", which is too coarse for linear algebra; cast to float32");
  }
  return a.dtype() == DType::float32 ? DType::float32 : DType::float64;
}

inline void check_matrices(const char* op, const Tensor& a) {
  if (a.ndim() < 2) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(), ", but a matrix needs two axes");
  }
  if (std::max(a.shape(-2), a.shape(-1)) > largest_matrix_side) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(), ", but the limit is ",
         largest_matrix_side, " rows or columns");
  }
}

/// The right side `b` of a system with the matrices `a`, as matrices whose batch broadcasts.
inline Tensor right_sides(const char* op, const Tensor& a, const Tensor& b) {
  const auto refuse = [&](const char* reason) {
    fail(ErrorKind::value, op, ": got a of shape ", a.shape(), " and b of shape ", b.shape(), "; ",
         reason);
  };
  if (b.ndim() == 0) refuse("b must be a vector or a matrix");
  Tensor sides = b.ndim() == 1 ? with_unit_axis(b, 1) : b;
  check_matrices(op, sides);
  if (sides.shape(-2) != a.shape(-2)) refuse("they must have the same number of rows");
  if (!common_batch(a, sides)) refuse("the axes before the last two must broadcast");
  return sides;
}

/// New matrices, each dense and column-major.
inline Tensor empty_column_major(const Shape& batch, std::int64_t rows, std::int64_t columns,
                                 DType dtype, Device device) {
  return transposed_matrices(empty(joined(batch, {columns, rows}), dtype, device));
}

/// A copy of `a`, broadcast to `batch`, for a job to overwrite.
inline Tensor column_major_copy(const Tensor& a, const Shape& batch, DType dtype) {
  Tensor copy = empty_column_major(batch, a.shape(-2), a.shape(-1), dtype, a.device());
  copy.assign(a);
  return copy;
}

inline MatrixBatch batch_of(const Tensor& column_major) {
  return {column_major.data(), checked_count(batch_shape(column_major)),
          static_cast<int>(column_major.shape(-2)), static_cast<int>(column_major.shape(-1))};
}

template <class Step>
void submit_step(const Tensor& matrices, const Step& step) {
  submit(current_stream(matrices.device()), LinalgJob{matrices.dtype(), step});
}

}  // namespace pumice::detail
