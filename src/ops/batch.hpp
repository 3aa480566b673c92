#pragma once

// Tensors as batches of matrices: the last two axes are a matrix, and the others its batch.

#include <algorithm>
#include <optional>

#include <pumice/tensor.hpp>

#include "core/layout.hpp"
#include "ops/broadcasting.hpp"

namespace pumice::detail {

inline Shape batch_shape(const Tensor& a) { return {a.shape().begin(), a.shape().end() - 2}; }

inline Shape joined(Shape batch, const Shape& inner) {
  for (const std::int64_t size : inner) batch.push_back(size);
  return batch;
}

/// The broadcast of the two batch shapes, if there is one.
inline std::optional<Shape> common_batch(const Tensor& a, const Tensor& b) {
  return common_shape(batch_shape(a), batch_shape(b));
}

/// A view with the last two axes swapped.
inline Tensor transposed_matrices(const Tensor& a) {
  Shape shape = a.shape();
  Strides strides = a.strides();
  std::iter_swap(shape.end() - 2, shape.end() - 1);
  std::iter_swap(strides.end() - 2, strides.end() - 1);
  return TensorAccess::view(a, shape, strides);
}

/// A view with a new axis of size 1 at `axis`.
inline Tensor with_unit_axis(const Tensor& a, int axis) {
  Shape shape = a.shape();
  Strides strides = a.strides();
  shape.insert(axis, 1);
  strides.insert(axis, 1);
  return TensorAccess::view(a, shape, strides);
}

}  // namespace pumice::detail
