#pragma once

#include <string_view>

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// The shape that `a` and `b` both broadcast to. Throws if there is none.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);

/// Whether the two have one shape, and the same bytes at each position.
bool is_same_view(const Tensor& input, const Tensor& output);

/// Whether writing `output` element by element could change an element of `input` before its use.
bool must_copy_before_writing(const Tensor& input, const Tensor& output);

/// Throws unless `target` may be written.
void check_writable(std::string_view op, const Tensor& target);

}  // namespace pumice::detail
