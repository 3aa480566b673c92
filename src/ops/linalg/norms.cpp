#include <bitset>
#include <cmath>
#include <utility>

#include <pumice/linalg.hpp>
#include <pumice/ops.hpp>

#include "ops/linalg/operands.hpp"

namespace pumice::linalg {
namespace {

using namespace detail;

constexpr double infinity = std::numeric_limits<double>::infinity();

DType norm_dtype(const Tensor& a) { return is_floating(a.dtype()) ? a.dtype() : DType::float64; }

/// The axes that a norm is taken over, and the shapes of its result.
struct Reduced {
  Shape axes;  ///< Ascending.
  Shape dropped;
  Shape kept;
  std::int64_t terms = 1;

  Reduced(const char* op, const Tensor& a, const Axes& given) : kept(a.shape()) {
    std::bitset<max_dims> reduced(given.list() ? 0 : ~0U);
    for (const std::int64_t named : given.list().value_or(Shape())) {
      const int axis = normalize_axis(op, named, a.ndim());
      if (reduced[axis]) fail(ErrorKind::value, op, ": ", *given.list(), " names an axis twice");
      reduced[axis] = true;
    }
    for (int axis = 0; axis < a.ndim(); ++axis) {
      if (reduced[axis]) {
        axes.push_back(axis);
        terms *= std::exchange(kept[axis], 1);
      } else {
        dropped.push_back(a.shape(axis));
      }
    }
  }
};

Tensor sum_of_squares(const Tensor& a, const Reduced& over) {
  // Trailing axes of a dense tensor are one vector, whose squares need not be stored.
  if (a.is_contiguous() && !over.axes.empty() && over.axes[0] == over.dropped.size()) {
    const Tensor vectors = reshape(a, {checked_count(over.dropped), over.terms});
    return vecdot(vectors, vectors);
  }
  return sum(square(a), over.axes);
}

/// For float32 or float64. The result may have any shape of the right size.
Tensor norm_values(const char* op, const Tensor& a, const Reduced& over, double ord) {
  if (over.terms == 0 && ord == -infinity) {
    fail(ErrorKind::value, op, ": got shape ", a.shape(),
         ", but this norm needs at least one element");
  }
  if (ord == 2) return sqrt(sum_of_squares(a, over));
  if (ord == 0) return sum(a != 0, over.axes);
  const Tensor magnitudes = abs(a);
  if (ord == 1 || (ord == infinity && over.terms == 0)) return sum(magnitudes, over.axes);
  if (std::isinf(ord)) return ord > 0 ? max(magnitudes, over.axes) : min(magnitudes, over.axes);
  return power(sum(power(magnitudes, ord, magnitudes), over.axes), 1 / ord);
}

Tensor norm_over(const char* op, const Tensor& a, const Axes& axes, bool keepdims, double ord) {
  const Reduced over(op, a, axes);
  const Tensor values = norm_values(op, a.astype(widened(norm_dtype(a))), over, ord);
  return reshape(values.astype(norm_dtype(a)), keepdims ? over.kept : over.dropped);
}

/// For float32 or float64.
Tensor matrix_norm_values(const Tensor& a, MatrixNorm norm) {
  const auto along = [](const Tensor& x, const Axes& axes, double ord) {
    return norm_over("matrix_norm", x, axes, false, ord);
  };
  switch (norm) {
    case MatrixNorm::frobenius: return along(a, {-2, -1}, 2);
    case MatrixNorm::nuclear: return sum(svdvals(a), -1);
    case MatrixNorm::max_column_sum: return along(along(a, -2, 1), -1, infinity);
    case MatrixNorm::min_column_sum: return along(along(a, -2, 1), -1, -infinity);
    case MatrixNorm::max_singular_value: return along(svdvals(a), -1, infinity);
    case MatrixNorm::min_singular_value: return along(svdvals(a), -1, -infinity);
    case MatrixNorm::max_row_sum: return along(along(a, -1, 1), -1, infinity);
    case MatrixNorm::min_row_sum: return along(along(a, -1, 1), -1, -infinity);
  }
  fail(ErrorKind::value, "matrix_norm: ", static_cast<int>(norm), " is not a MatrixNorm");
}

}  // namespace

Tensor vector_norm(const Tensor& a, const Axes& axes, bool keepdims, double ord) {
  if (std::isnan(ord)) fail(ErrorKind::value, "vector_norm: got an ord of NaN; expected a number");
  return norm_over("vector_norm", a, axes, keepdims, ord);
}

Tensor matrix_norm(const Tensor& a, MatrixNorm norm, bool keepdims) {
  check_two_axes("matrix_norm", a);
  const DType dtype = norm_dtype(a);
  const Tensor values = matrix_norm_values(a.astype(widened(dtype)), norm).astype(dtype);
  return keepdims ? reshape(values, joined(values.shape(), {1, 1})) : values;
}

}  // namespace pumice::linalg
