#include <pumice/ops/reductions.hpp>

#include <algorithm>
#include <limits>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/views.hpp>

#include "core/jobs/reduce.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"

namespace pumice {
namespace {

using namespace detail;

/// A bit for each axis.
using AxisSet = unsigned;

bool contains(AxisSet set, std::int64_t axis) { return (set >> axis & 1U) != 0; }

AxisSet axis_set(std::string_view op, const Axes& axes, int ndim) {
  if (!axes.list()) return (1U << ndim) - 1;
  AxisSet set = 0;
  for (const std::int64_t given : *axes.list()) {
    const int axis = normalize_axis(op, given, ndim);
    if (contains(set, axis)) fail(ErrorKind::value, op, ": ", *axes.list(), " names an axis twice");
    set |= 1U << axis;
  }
  return set;
}

/// Merges the axes into three: those before `first`, those from it to before `last`, and the rest.
AxisSplit split_at(const Shape& shape, int first, int last) {
  AxisSplit lines{1, 1, 1};
  for (int axis = 0; axis < shape.size(); ++axis) {
    (axis < first ? lines.outer : axis < last ? lines.length : lines.inner) *= shape[axis];
  }
  return lines;
}

bool gives_position(Reduction reduction) { return reduction >= Reduction::argmin; }

DType result_dtype(Reduction reduction, const Tensor& a) {
  return gives_position(reduction) ? DType::int64 : accumulator_of(reduction, a.dtype());
}

/// Reduces adjacent axes of a contiguous tensor to size 1.
Tensor reduce_run(Reduction reduction, const Tensor& dense, int first, int last) {
  Shape shape = dense.shape();
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  const Stream& stream = op_stream("reduce", dense);
  Tensor result = TensorAccess::allocate(shape, result_dtype(reduction, dense), stream);
  submit(stream, ReduceJob{reduction, dense.dtype(), split_at(dense.shape(), first, last),
                           dense.data(), result.data()});
  return result;
}

/// The axes from the longest stride to the shortest, in which a transposed tensor is dense again.
Shape memory_order(const Tensor& a) {
  Shape order;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    int place = axis;
    while (place > 0 && a.strides()[static_cast<int>(order[place - 1])] < a.strides()[axis])
      --place;
    order.insert(place, axis);
  }
  return order;
}

/// Keeps the reduced axes, with size 1. `a` must not be empty.
Tensor reduce_axes(Reduction reduction, const Tensor& a, AxisSet set) {
  const bool order_matters = gives_position(reduction) && (set & (set - 1)) != 0;
  if (!a.is_contiguous()) {
    const Shape order = memory_order(a);
    const Tensor permuted = transpose(a, order);
    if (order_matters || !permuted.is_contiguous()) return reduce_axes(reduction, a.copy(), set);
    AxisSet permuted_set = 0;
    Shape back = order;
    for (int axis = 0; axis < a.ndim(); ++axis) {
      permuted_set |= (contains(set, order[axis]) ? 1U : 0U) << axis;
      back[static_cast<int>(order[axis])] = axis;
    }
    return transpose(reduce_axes(reduction, permuted, permuted_set), back).contiguous();
  }
  const auto joins_run = [&](int axis) { return contains(set, axis) || a.shape()[axis] == 1; };
  std::optional<Tensor> result;
  for (int last = a.ndim(); last > 0;) {
    int first = last;
    while (first > 0 && joins_run(first - 1)) --first;
    if (split_at(a.shape(), first, last).length > 1) {
      result = reduce_run(reduction, result.value_or(a), first, last);
    }
    last = first - 1;
  }
  return result ? *result : reduce_run(reduction, a, a.ndim(), a.ndim());
}

/// Gives positions, or values in the accumulator's dtype.
Tensor reduce(std::string_view op, Reduction reduction, const Tensor& a, const Axes& axes,
              bool keepdims) {
  const AxisSet set = axis_set(op, axes, a.ndim());
  Shape shape;
  std::int64_t terms = 1;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    if (contains(set, axis)) terms *= a.shape()[axis];
    if (keepdims || !contains(set, axis))
      shape.push_back(contains(set, axis) ? 1 : a.shape()[axis]);
  }
  if (a.size() > 0) return reshape(reduce_axes(reduction, a, set), shape);
  if (terms == 0 && reduction != Reduction::sum && reduction != Reduction::prod) {
    fail(ErrorKind::value, op, ": an axis of ", a.shape(),
         " is empty; expected at least one element");
  }
  return full(shape, reduction == Reduction::prod, result_dtype(reduction, a), a.device());
}

/// Rounds an accumulator back to a 16-bit float.
Tensor narrowed(const Tensor& values, const Tensor& a) {
  return is_floating(a.dtype()) ? values.astype(a.dtype()) : values;
}

Tensor any_or_all(std::string_view op, Reduction reduction, const Tensor& a, const Axes& axes,
                  bool keepdims) {
  if (a.size() == 0) reduction = reduction == Reduction::max ? Reduction::sum : Reduction::prod;
  return reduce(op, reduction, a.astype(DType::bool_), axes, keepdims).astype(DType::bool_);
}

Axes one_or_all(std::optional<int> axis) { return axis ? Axes(*axis) : Axes(); }

/// In float32 for 16-bit floats. The mean is subtracted first, so a large one costs no accuracy.
Tensor variance(std::string_view op, const Tensor& a, const Axes& axes, bool keepdims,
                double correction) {
  const DType dtype =
      is_floating(a.dtype()) ? accumulator_of(Reduction::sum, a.dtype()) : DType::float64;
  const Tensor values = a.astype(dtype);
  const Tensor sums = reduce(op, Reduction::sum, values, axes, true);
  const std::int64_t count = a.size() / std::max<std::int64_t>(sums.size(), 1);
  const Tensor distances = subtract(values, divide(sums, count, sums));
  const Tensor total = reduce(op, Reduction::sum, square(distances, distances), axes, keepdims);
  const double freedom = static_cast<double>(count) - correction;
  return divide(total, freedom > 0 ? freedom : std::numeric_limits<double>::quiet_NaN(), total);
}

Tensor scan(std::string_view op, Reduction reduction, const Tensor& a, std::optional<int> axis,
            bool include_initial) {
  if (!axis && a.ndim() > 1) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(),
         " and no axis; expected one to run along");
  }
  if (!axis) return scan(op, reduction, reshape(a, {a.size()}), 0, include_initial);
  const int along = normalize_axis(op, *axis, a.ndim());
  const DType dtype = accumulator_of(reduction, a.dtype());
  const Tensor terms = a.astype(dtype).contiguous();
  const Stream& stream = op_stream(op, terms);
  const Tensor totals = terms.data() == a.data() ? empty(a.shape(), dtype, a.device()) : terms;
  if (a.size() > 0) {
    submit(stream, ScanJob{reduction, dtype, split_at(a.shape(), along, along + 1), terms.data(),
                           totals.data()});
  }
  if (!include_initial) return narrowed(totals, a);
  Shape first = a.shape();
  first[along] = 1;
  const Tensor initial = full(first, reduction == Reduction::prod, dtype, a.device());
  return narrowed(concatenate({initial, totals}, along), a);
}

}  // namespace

Tensor sum(const Tensor& a, const Axes& axes, bool keepdims) {
  return narrowed(reduce("sum", Reduction::sum, a, axes, keepdims), a);
}

Tensor prod(const Tensor& a, const Axes& axes, bool keepdims) {
  return narrowed(reduce("prod", Reduction::prod, a, axes, keepdims), a);
}

Tensor mean(const Tensor& a, const Axes& axes, bool keepdims) {
  const int bits = 8 * itemsize(a.dtype());
  const bool could_overflow =
      !is_floating(a.dtype()) && (bits == 64 || a.size() >> (63 - bits) != 0);
  const Tensor total =
      reduce("mean", Reduction::sum, could_overflow ? a.astype(DType::float64) : a, axes, keepdims);
  return narrowed(divide(total, a.size() / std::max<std::int64_t>(total.size(), 1)), a);
}

Tensor min(const Tensor& a, const Axes& axes, bool keepdims) {
  return narrowed(reduce("min", Reduction::min, a, axes, keepdims), a);
}

Tensor max(const Tensor& a, const Axes& axes, bool keepdims) {
  return narrowed(reduce("max", Reduction::max, a, axes, keepdims), a);
}

Tensor any(const Tensor& a, const Axes& axes, bool keepdims) {
  return any_or_all("any", Reduction::max, a, axes, keepdims);
}

Tensor all(const Tensor& a, const Axes& axes, bool keepdims) {
  return any_or_all("all", Reduction::min, a, axes, keepdims);
}

Tensor count_nonzero(const Tensor& a, const Axes& axes, bool keepdims) {
  return reduce("count_nonzero", Reduction::sum, a.astype(DType::bool_), axes, keepdims);
}

Tensor var(const Tensor& a, const Axes& axes, bool keepdims, double correction) {
  return narrowed(variance("var", a, axes, keepdims, correction), a);
}

Tensor stddev(const Tensor& a, const Axes& axes, bool keepdims, double correction) {
  return narrowed(sqrt(variance("std", a, axes, keepdims, correction)), a);
}

Tensor argmin(const Tensor& a, std::optional<int> axis, bool keepdims) {
  return reduce("argmin", Reduction::argmin, a, one_or_all(axis), keepdims);
}

Tensor argmax(const Tensor& a, std::optional<int> axis, bool keepdims) {
  return reduce("argmax", Reduction::argmax, a, one_or_all(axis), keepdims);
}

Tensor cumsum(const Tensor& a, std::optional<int> axis) {
  return scan("cumsum", Reduction::sum, axis ? a : reshape(a, {a.size()}), axis, false);
}

Tensor cumulative_sum(const Tensor& a, std::optional<int> axis, bool include_initial) {
  return scan("cumulative_sum", Reduction::sum, a, axis, include_initial);
}

Tensor cumulative_prod(const Tensor& a, std::optional<int> axis, bool include_initial) {
  return scan("cumulative_prod", Reduction::prod, a, axis, include_initial);
}

Tensor diff(const Tensor& a, std::int64_t n, int axis) {
  axis = normalize_axis("diff", axis, a.ndim());
  if (n < 0) fail(ErrorKind::value, "diff: got an order of ", n, "; expected 0 or more");
  if (n == 0 || n >= a.shape()[axis] || a.size() == 0) return slice(a, axis, n, {}).copy();
  Tensor steps = a;
  for (; n > 0; --n) {
    const Tensor later = slice(steps, axis, 1, {});
    const Tensor earlier = slice(steps, axis, {}, -1);
    steps = a.dtype() == DType::bool_ ? not_equal(later, earlier) : subtract(later, earlier);
  }
  return steps;
}

}  // namespace pumice
