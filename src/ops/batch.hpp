#pragma once

// Tensors as batches of matrices: the last two axes are a matrix, and the others its batch.

#include <algorithm>
#include <optional>
#include <utility>

#include <pumice/tensor.hpp>

#include "core/layout.hpp"

namespace pumice::detail {

inline Shape batch_shape(const Tensor& a) { return {a.shape().begin(), a.shape().end() - 2}; }

inline Shape joined(Shape batch, const Shape& inner) {
  for (const std::int64_t size : inner) batch.push_back(size);
  return batch;
}

/// The broadcast of the two batch shapes, if there is one.
inline std::optional<Shape> common_batch(const Tensor& a, const Tensor& b) {
  Shape longer = batch_shape(a);
  Shape shorter = batch_shape(b);
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  for (int axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = longer[longer.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) return std::nullopt;
  }
  return longer;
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
