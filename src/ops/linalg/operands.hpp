#pragma once

// The checks and conversions that the linalg ops share.

#include <limits>
#include <string>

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

/// The dtype in which elements of `dtype` are multiplied and added.
inline DType widened(DType dtype) {
  return is_floating(dtype) ? promote_types(dtype, DType::float32) : dtype;
}

inline void check_two_axes(const char* op, const Tensor& a) {
  if (a.ndim() < 2) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(), ", but a matrix needs two axes");
  }
}

inline void check_matrices(const char* op, const Tensor& a) {
  check_two_axes(op, a);
  if (std::max(a.shape(-2), a.shape(-1)) > largest_matrix_side) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(), ", but the limit is ",
         largest_matrix_side, " rows or columns");
  }
}

inline void check_square(const char* op, const Tensor& a) {
  check_matrices(op, a);
  if (a.shape(-2) != a.shape(-1)) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(), ", but the matrices must be square");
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

/// The index along each axis of the `position`-th element, in row-major order.
inline Shape unravel(std::int64_t position, Shape shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const std::int64_t size = shape[axis];
    shape[axis] = position % size;
    position /= size;
  }
  return shape;
}

/// Runs a step that looks for bad matrices, and waits for it. An error names the first one.
template <class Find>
void refuse_first_found(const char* op, const Tensor& matrices, Find find, const char* problem) {
  const Shape batch = batch_shape(matrices);
  const std::int64_t count = checked_count(batch);
  const Tensor first = Tensor::from_host(&count, {}, DType::int64, matrices.device());
  find.first = first.data<std::int64_t>();
  submit_step(matrices, find);
  const auto found = first.item<std::int64_t>();
  if (found == count) return;
  const std::string where = batch.empty() ? "" : join_text(" at ", unravel(found, batch));
  fail(ErrorKind::value, op, ": the matrix", where, " ", problem);
}

}  // namespace pumice::detail
