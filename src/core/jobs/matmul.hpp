#pragma once

#include <cstdint>

#include <pumice/ops/operand.hpp>

namespace pumice::detail {

/// A batch of strided matrices. Strides are in elements.
struct Matrices {
  void* data;
  std::int64_t batch_stride;
  std::int64_t row_stride;
  std::int64_t column_stride;

  template <class T>
  PUMICE_HD T* at(std::int64_t matrix, std::int64_t row = 0, std::int64_t column = 0) const {
    return static_cast<T*>(data) + matrix * batch_stride + row * row_stride +
           column * column_stride;
  }
  Matrices transposed() const { return {data, batch_stride, column_stride, row_stride}; }
};

/// `out = alpha * a @ b + beta * out`, which does not read `out` if `beta` is 0. Only `depth` may
/// be 0, and `out` overlaps nothing.
///
/// Floats come as BLAS takes them: in each operand one stride is 1 and the other is at least the
/// length of that axis. In `out`, the first of these is the column stride.
struct MatmulJob {
  DType dtype;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Matrices a;
  Matrices b;
  Matrices out;
  Scalar alpha = 1;
  Scalar beta = 0;
  bool allow_tf32 = false;
};

}  // namespace pumice::detail
