#pragma once

#include <optional>
#include <string_view>

#include <pumice/error.hpp>
#include <pumice/ops/operand.hpp>

namespace pumice::detail {

/// The shape that `a` and `b` both broadcast to, if there is one.
std::optional<Shape> common_shape(const Shape& a, const Shape& b);
/// The same, but throws an error of this kind if there is none.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b,
                       ErrorKind kind = ErrorKind::value);

/// Whether the two have one shape, and the same bytes at each position.
bool is_same_view(const Tensor& input, const Tensor& output);

/// Whether writing `output` element by element could change an element of `input` before its use.
bool must_copy_before_writing(const Tensor& input, const Tensor& output);

/// Throws unless `target` may be written.
void check_writable(std::string_view op, const Tensor& target);

/// Returns `out` if there is one, after copying `result` to it unless it was computed there.
inline Tensor deliver(const Tensor& result, const Out& out) {
  if (out && out->data() != result.data()) out->assign(result);
  return out.value_or(result);
}

}  // namespace pumice::detail
