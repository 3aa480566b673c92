#pragma once

#include <cstdint>
#include <string_view>

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// The product of the sizes. Throws if one is negative, or if the bytes would not fit in 63 bits.
std::int64_t checked_count(const Shape& shape);

Strides row_major_strides(const Shape& shape);

/// Maps a negative axis to its positive form. Throws if it is out of range.
int normalize_axis(std::string_view op, std::int64_t axis, int ndim);

/// Whether the address ranges that the two tensors span intersect.
bool may_overlap(const Tensor& a, const Tensor& b);

/// A new contiguous tensor on the stream's device, with every byte set to `byte`.
Tensor filled_bytes(const Shape& shape, DType dtype, const Stream& stream, std::uint8_t byte);

struct TensorAccess {
  /// A view of `base`'s storage whose first element is `offset` elements from `base`'s. Unchecked.
  static Tensor view(const Tensor& base, const Shape& shape, const Strides& strides,
                     std::int64_t offset = 0);
  static Tensor read_only(Tensor tensor);
  static Tensor allocate(const Shape& shape, DType dtype, const Stream& stream);
  static void set_layout(Tensor& tensor, const Shape& shape, const Strides& strides);
};

}  // namespace pumice::detail
