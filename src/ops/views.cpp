#include <pumice/views.hpp>

#include <algorithm>

#include "core/fail.hpp"
#include "core/layout.hpp"

namespace pumice {
namespace {

using namespace detail;

Shape resolve_unknown_size(const Tensor& a, const Shape& requested) {
  Shape shape = requested;
  auto* unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) {
    *unknown = 1;
    const std::int64_t known = checked_count(shape);
    if (known == 0) {
      fail(ErrorKind::value, "reshape: -1 in ", requested, " is ambiguous beside a size of 0");
    }
    *unknown = a.size() / known;
  }
  if (checked_count(shape) != a.size()) {
    fail(ErrorKind::value, "reshape: cannot turn ", a.shape(), " into ", requested,
         "; the element counts must match");
  }
  return shape;
}

/// Splits each run of `a`'s axes that is dense in itself among the new axes, from the last one on.
std::optional<Strides> strides_without_copy(const Tensor& a, const Shape& shape) {
  Strides strides = shape;
  int old_axis = a.ndim() - 1;
  std::int64_t left_in_run = 1;
  std::int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    while (left_in_run % shape[axis] != 0) {
      const std::int64_t size = a.shape()[old_axis];
      const std::int64_t stride = a.strides()[old_axis--];
      if (size == 1) continue;
      if (left_in_run == 1) step = stride;
      if (stride != step * left_in_run) return std::nullopt;
      left_in_run *= size;
    }
    strides[axis] = step;
    step *= shape[axis];
    left_in_run /= shape[axis];
  }
  return strides;
}

}  // namespace

Tensor reshape(const Tensor& a, const Shape& shape) {
  const Shape resolved = resolve_unknown_size(a, shape);
  if (!a.is_contiguous()) {
    if (const auto strides = strides_without_copy(a, resolved)) {
      return TensorAccess::view(a, resolved, *strides);
    }
  }
  return TensorAccess::view(a.contiguous(), resolved, row_major_strides(resolved));
}

Tensor transpose(const Tensor& a) {
  Shape axes;
  for (int axis = a.ndim() - 1; axis >= 0; --axis) axes.push_back(axis);
  return transpose(a, axes);
}

Tensor transpose(const Tensor& a, const Shape& axes) {
  Shape shape;
  Strides strides;
  unsigned seen = 0;
  for (const std::int64_t given : axes) {
    const int axis = normalize_axis("transpose", given, a.ndim());
    seen |= 1U << axis;
    shape.push_back(a.shape()[axis]);
    strides.push_back(a.strides()[axis]);
  }
  if (axes.size() != a.ndim() || seen + 1 != 1U << a.ndim()) {
    fail(ErrorKind::value, "transpose: ", axes, " must name each axis of ", a.shape(), " once");
  }
  return TensorAccess::view(a, shape, strides);
}

Tensor broadcast_to(const Tensor& a, const Shape& shape) {
  const int added = shape.size() - a.ndim();
  Strides strides = shape;
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    const bool repeats = axis < added || a.shape()[axis - added] != shape[axis];
    fits = !repeats || axis < added || a.shape()[axis - added] == 1;
    strides[axis] = repeats ? 0 : a.strides()[axis - added];
  }
  if (!fits) fail(ErrorKind::value, "cannot broadcast ", a.shape(), " to ", shape);
  return TensorAccess::view(a, shape, strides);
}

Tensor slice(const Tensor& a, int axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop, std::int64_t step) {
  axis = normalize_axis("slice", axis, a.ndim());
  if (step == 0) fail(ErrorKind::value, "slice: the step cannot be 0");
  const std::int64_t size = a.shape()[axis];
  step = std::clamp(step, -size - 1, size + 1);
  const std::int64_t lowest = step < 0 ? -1 : 0;
  const std::int64_t highest = lowest + size;
  const auto clip = [&](std::int64_t at) {
    return std::clamp(at < 0 ? at + size : at, lowest, highest);
  };
  const std::int64_t first = start ? clip(*start) : (step < 0 ? highest : lowest);
  const std::int64_t last = stop ? clip(*stop) : (step < 0 ? lowest : highest);

  Shape shape = a.shape();
  Strides strides = a.strides();
  shape[axis] = std::max<std::int64_t>(0, (last - first + step + (step < 0 ? 1 : -1)) / step);
  if (shape[axis] > 1) strides[axis] *= step;
  return TensorAccess::view(a, shape, strides, first * a.strides()[axis]);
}

Tensor select(const Tensor& a, int axis, std::int64_t index) {
  axis = normalize_axis("select", axis, a.ndim());
  const std::int64_t size = a.shape()[axis];
  if (index < -size || index >= size) {
    fail(ErrorKind::index, "index ", index, " is out of range for axis ", axis, " of ", a.shape());
  }
  Shape shape = a.shape();
  Strides strides = a.strides();
  shape.erase(axis);
  strides.erase(axis);
  return TensorAccess::view(a, shape, strides,
                            (index < 0 ? index + size : index) * a.strides()[axis]);
}

}  // namespace pumice
