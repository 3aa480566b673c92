#pragma once

#include <cstdint>

#include <pumice/tensor.hpp>

// Reductions over groups of rows. `values` is [rows, ...], in floats, int32 or int64, and a result
// is [groups, ...] in the same dtype. 16-bit floats add up in float32. A group without rows gives
// 0. Each op waits once, to check its splits or indices.
namespace pumice::sparse {

struct Maxima {
  /// NaN wins.
  Tensor values;
  /// int64: the first row that holds each value, or -1.
  Tensor indices;
};

/// Segment `s` has the rows from `row_splits[s]` up to `row_splits[s + 1]`. The splits are integers
/// on any device, which start at 0, never decrease, and end at the number of rows.
PUMICE_API Tensor segment_sum(const Tensor& values, const Tensor& row_splits);
/// Integers are rounded towards zero.
PUMICE_API Tensor segment_mean(const Tensor& values, const Tensor& row_splits);
PUMICE_API Maxima segment_max(const Tensor& values, const Tensor& row_splits);

/// int64 [rows]: each row's segment. Taking these rows of a sum's gradient gives that of its
/// values.
PUMICE_API Tensor segment_ids(const Tensor& row_splits, std::int64_t rows);
/// [rows, ...]: the gradient of the values, given that of their maxima, and those maxima's indices.
PUMICE_API Tensor segment_max_grad(const Tensor& gradient, const Tensor& indices,
                                   std::int64_t rows);

/// Row `i` belongs to group `index[i]`, which is below `groups`, or to none if that is -1.
PUMICE_API Tensor scatter_add(const Tensor& values, const Tensor& index, std::int64_t groups);
PUMICE_API Tensor scatter_mean(const Tensor& values, const Tensor& index, std::int64_t groups);
PUMICE_API Maxima scatter_max(const Tensor& values, const Tensor& index, std::int64_t groups);

/// [segments, columns, ...]: each segment's first rows, and then `default_value`, which is cast and
/// broadcast to a row, and may be on any device. The values may have any dtype.
PUMICE_API Tensor ragged_to_dense(const Tensor& values, const Tensor& row_splits,
                                  std::int64_t columns, const Tensor& default_value);

}  // namespace pumice::sparse
