#pragma once

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// Whether each row of this matrix is dense in itself, as kernels want.
inline bool has_dense_rows(const Tensor& matrix) {
  return matrix.size() == 0 || matrix.shape()[1] == 1 || matrix.strides()[1] == 1;
}

inline Tensor with_dense_rows(const Tensor& matrix) {
  return has_dense_rows(matrix) ? matrix : matrix.copy();
}

}  // namespace pumice::detail
