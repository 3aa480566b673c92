#pragma once

// Feature matrices as kernels want them.

#include <string_view>

#include <pumice/tensor.hpp>

#include "core/elements.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

inline constexpr std::int64_t max_channels = 1 << 20;
/// Of a window, a neighbour list, or a layer in a model file.
inline constexpr int max_taps = 4096;

/// Whether each row of this matrix is dense in itself.
inline bool has_dense_rows(const Tensor& matrix) {
  return matrix.size() == 0 || matrix.shape()[1] == 1 || matrix.strides()[1] == 1;
}

inline Tensor with_dense_rows(const Tensor& matrix) {
  return has_dense_rows(matrix) ? matrix : matrix.copy();
}

/// Whether every row starts a vector of `multiple` elements, and the bytes between rows fit in
/// int32.
bool has_aligned_rows(const Tensor& features, int multiple);

/// Pads with zero channels, if need be, so that every row is whole vectors of `multiple` elements.
/// The bytes between rows then fit in int32.
Tensor in_whole_vectors(const Tensor& features, int multiple);

/// Null for a default-made tensor.
template <class T>
RowArray<T> row_array(const Tensor& matrix) {
  return {static_cast<T*>(matrix.data()), matrix.strides()[0]};
}

inline DType sum_dtype(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

/// Throws unless `features` is floats [rows, channels]. Any row count will do if `rows` is -1.
void check_features(std::string_view op, const char* name, const Tensor& features,
                    std::int64_t rows);
void check_tensor(std::string_view op, const char* name, const Tensor& tensor, const Shape& shape,
                  DType dtype);

}  // namespace pumice::detail
