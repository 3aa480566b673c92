#include <pumice/kernel/walk.hpp>

#include <bit>
#include <cstdlib>

namespace pumice::detail {
namespace {

/// The step in bytes of `operand` along an axis of a shape with `ndim` axes that it broadcasts to.
std::int64_t broadcast_stride(const Tensor* operand, int axis, int ndim) {
  if (operand == nullptr) return 0;
  const int own_axis = axis - (ndim - operand->ndim());
  if (own_axis < 0 || operand->shape()[own_axis] == 1) return 0;
  return operand->strides()[own_axis] * itemsize(operand->dtype());
}

}  // namespace

int merge_axes(const Tensor* const* operands, int count, WalkOrder order, std::int64_t* shape,
               std::int64_t (*strides)[max_dims]) {
  const Tensor& first = *operands[0];
  const auto step = [&](std::int64_t axis) {
    return std::abs(first.strides()[static_cast<int>(axis)]);
  };
  Shape axes;
  for (int axis = first.ndim() - 1; axis >= 0; --axis) {
    if (first.shape()[axis] == 1) continue;
    int place = axes.size();
    while (order == WalkOrder::fastest && place > 0 && step(axis) != 0 &&
           step(axes[place - 1]) > step(axis)) {
      --place;
    }
    axes.insert(place, axis);
  }

  int ndim = 0;
  for (const std::int64_t given : axes) {
    const auto axis = static_cast<int>(given);
    bool continues = ndim > 0;
    for (int k = 0; k < count; ++k) {
      strides[k][ndim] = broadcast_stride(operands[k], axis, first.ndim());
      continues = continues && strides[k][ndim] == strides[k][ndim - 1] * shape[ndim - 1];
    }
    if (!continues) shape[ndim++] = 1;
    shape[ndim - 1] *= first.shape()[axis];
  }
  return ndim;
}

// The method of Granlund and Montgomery, whose 65-bit multiplier is kept without its top bit.
Divisor::Divisor(std::int64_t value)
    : value_(value),
      shift_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value - 1)))) {
  const __uint128_t excess = (__uint128_t{1} << shift_) - static_cast<std::uint64_t>(value);
  multiplier_ = static_cast<std::uint64_t>((excess << 64) / static_cast<std::uint64_t>(value)) + 1;
}

}  // namespace pumice::detail
