#include "ops/broadcasting.hpp"

#include "core/fail.hpp"
#include "core/layout.hpp"

namespace pumice::detail {

std::optional<Shape> common_shape(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = shape[axis + shape.size() - shorter.size()];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) return std::nullopt;
  }
  return shape;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b, ErrorKind kind) {
  if (const std::optional<Shape> shape = common_shape(a, b)) return *shape;
  fail(kind, op, ": cannot broadcast ", a, " with ", b,
       "; counting from the last axis, sizes must match or be 1");
}

bool is_same_view(const Tensor& input, const Tensor& output) {
  if (input.data() != output.data() || input.device() != output.device() ||
      itemsize(input.dtype()) != itemsize(output.dtype()) || input.shape() != output.shape()) {
    return false;
  }
  for (int axis = 0; axis < input.ndim(); ++axis) {
    if (input.shape()[axis] > 1 && input.strides()[axis] != output.strides()[axis]) return false;
  }
  return true;
}

bool must_copy_before_writing(const Tensor& input, const Tensor& output) {
  return !is_same_view(input, output) && may_overlap(input, output);
}

void check_writable(std::string_view op, const Tensor& target) {
  if (!target.is_writable()) {
    fail(ErrorKind::value, op, ": the target is read-only or a broadcast view; write to a copy");
  }
}

}  // namespace pumice::detail
