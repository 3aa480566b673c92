#pragma once

// Steps that indexing and sorting share. They trust their positions.

#include <string_view>

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// The int64 row-major positions of the elements that are not zero. Waits for the stream.
Tensor nonzero_positions(const Tensor& a);

/// The offsets of row-major positions in a view of this shape and these strides.
Tensor positions_to_offsets(const Tensor& positions, const Shape& shape, const Strides& strides);

/// The slices of `a` at a vector of positions along `axis`.
Tensor gather_slices(const Tensor& a, const Tensor& positions, int axis);
/// `a[rows]`, along the first axis.
Tensor gather_rows(const Tensor& a, const Tensor& rows);

/// Throws if `count` is more than a sort takes.
void check_sortable(std::string_view op, std::int64_t count);

struct SortedPairs {
  Tensor keys;
  Tensor order;
};

/// Sorts contiguous keys of 4 or 8 bytes stably by their low `bits` bits, and an int32 `order` with
/// them. It overwrites both.
SortedPairs sort_pairs(const Tensor& keys, const Tensor& order, int bits);

}  // namespace pumice::detail
