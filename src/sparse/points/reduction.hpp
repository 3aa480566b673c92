#pragma once

// Reductions over segments that are already checked. Nothing here waits.

#include <string_view>

#include <pumice/sparse/pooling.hpp>
#include <pumice/sparse/segments.hpp>

namespace pumice::detail {

struct Segments {
  /// int64 [segments + 1]. Positions past the last belong to none.
  Tensor splits;
  /// int32: the row at each position. Empty if they are in order.
  Tensor order{};

  std::int64_t count() const { return splits.size() - 1; }
};

/// Throws unless `values` is [rows, ...] in a dtype that `reduce_segments` takes. Any row count
/// will do if `rows` is `any_size`.
void check_reducible(std::string_view op, const char* name, const Tensor& values,
                     std::int64_t rows);

/// Only a maximum has indices.
sparse::Maxima reduce_segments(const Stream& stream, const Tensor& values, const Segments& segments,
                               sparse::Pooling pooling);

/// [segments, dims]: the least finite coordinates in each segment that has any.
Tensor lowest_finite(const Stream& stream, const Tensor& positions, const Tensor& splits);

/// The segments of the rows that have each index below `count`.
Segments group_by_index(const Stream& stream, const Tensor& index, std::int64_t count);

/// `shape`, with another size along its first axis.
inline Shape with_rows(Shape shape, std::int64_t rows) {
  shape[0] = rows;
  return shape;
}

}  // namespace pumice::detail
