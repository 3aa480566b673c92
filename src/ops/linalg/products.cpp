// Diagonals, and the products other than matmul.

#include <pumice/linalg.hpp>
#include <pumice/ops.hpp>

#include "ops/linalg/operands.hpp"

namespace pumice::linalg {
namespace {

using namespace detail;

Tensor diagonal_of(const char* op, const Tensor& a, std::int64_t offset) {
  check_two_axes(op, a);
  offset = std::clamp(offset, -a.shape(-2), a.shape(-1));
  const Tensor corner = offset < 0 ? slice(a, -2, -offset, {}) : slice(a, -1, offset, {});
  Strides strides = corner.strides();
  strides[a.ndim() - 2] += strides.back();
  strides.erase(a.ndim() - 1);
  return TensorAccess::view(
      corner, joined(batch_shape(a), {std::min(corner.shape(-2), corner.shape(-1))}), strides);
}

Tensor with_axis_moved(const Tensor& a, int from, int to) {
  Shape shape = a.shape();
  Strides strides = a.strides();
  for (Shape* list : {&shape, &strides}) {
    const std::int64_t moved = (*list)[from];
    list->erase(from);
    list->insert(to, moved);
  }
  return TensorAccess::view(a, shape, strides);
}

/// Two operands with their vectors along the last axis.
struct VectorPairs {
  Tensor a;
  Tensor b;
  Shape shape;  ///< That both broadcast to.
};

VectorPairs vector_pairs(const char* op, const Tensor& a, const Tensor& b, int axis) {
  op_stream(op, a, b);
  const auto vectors = [&](const Tensor& x) {
    return with_axis_moved(x, normalize_axis(op, axis, x.ndim()), x.ndim() - 1);
  };
  const auto refuse = [&](const char* reason) {
    fail(ErrorKind::value, op, ": got shapes ", a.shape(), " and ", b.shape(), " with axis ", axis,
         "; ", reason);
  };
  const Tensor left = vectors(a);
  const Tensor right = vectors(b);
  if (left.shape(-1) != right.shape(-1)) refuse("the vectors must have one length");
  const std::optional<Shape> shape = common_shape(left.shape(), right.shape());
  if (!shape) refuse("the other axes must broadcast");
  return {left, right, *shape};
}

/// Whether matmul is a better way to the dot products than a sum of element-wise ones.
bool suits_matmul(const VectorPairs& pairs) {
  if (pairs.shape.size() == max_dims) return false;
  // The element-wise products would take more memory than the operands.
  if (checked_count(pairs.shape) > std::max(pairs.a.size(), pairs.b.size())) return true;
  // Matmul has loops for short vectors and BLAS for long ones, but is serial in between.
  const std::int64_t length = pairs.shape.back();
  return pairs.a.strides().back() == 1 && pairs.b.strides().back() == 1 &&
         (length <= 4 || length > 512);
}

/// One operand of `tensordot`.
struct Contraction {
  Shape summed_axes;
  Shape summed_sizes;
  Shape free_axes;
  Shape free_sizes;

  Contraction(const Tensor& a, const Shape& axes) {
    const auto is_summed = [&](int axis) { return std::ranges::count(summed_axes, axis) > 0; };
    for (const std::int64_t given : axes) {
      const int axis = normalize_axis("tensordot", given, a.ndim());
      if (is_summed(axis)) fail(ErrorKind::value, "tensordot: ", axes, " names an axis twice");
      summed_axes.push_back(axis);
      summed_sizes.push_back(a.shape(axis));
    }
    for (int axis = 0; axis < a.ndim(); ++axis) {
      if (is_summed(axis)) continue;
      free_axes.push_back(axis);
      free_sizes.push_back(a.shape(axis));
    }
  }
};

}  // namespace

Tensor matrix_transpose(const Tensor& a) {
  check_two_axes("matrix_transpose", a);
  return transposed_matrices(a);
}

Tensor diagonal(const Tensor& a, std::int64_t offset) { return diagonal_of("diagonal", a, offset); }

Tensor trace(const Tensor& a, std::int64_t offset, std::optional<DType> dtype) {
  const Tensor elements = diagonal_of("trace", a, offset);
  return dtype ? sum(elements.astype(*dtype), -1).astype(*dtype) : sum(elements, -1);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  op_stream("outer", a, b);
  if (a.ndim() != 1 || b.ndim() != 1) {
    fail(ErrorKind::value, "outer: got shapes ", a.shape(), " and ", b.shape(),
         ", but each must have one axis");
  }
  return with_unit_axis(a, 1) * b;
}

Tensor vecdot(const Tensor& a, const Tensor& b, int axis) {
  const VectorPairs pairs = vector_pairs("vecdot", a, b, axis);
  if (suits_matmul(pairs)) {
    const Tensor products =
        matmul(with_unit_axis(pairs.a, a.ndim() - 1), with_unit_axis(pairs.b, b.ndim()));
    return reshape(products, batch_shape(products));
  }
  const DType dtype = promote_types(a.dtype(), b.dtype());
  // With the vectors back along their own axis, the products are written in the operands' order.
  const int place = normalize_axis("vecdot", axis, pairs.shape.size());
  const auto restored = [&](const Tensor& x) {
    return with_axis_moved(broadcast_to(x.astype(widened(dtype)), pairs.shape),
                           pairs.shape.size() - 1, place);
  };
  return sum(restored(pairs.a) * restored(pairs.b), place).astype(dtype);
}

Tensor cross(const Tensor& a, const Tensor& b, int axis) {
  const VectorPairs pairs = vector_pairs("cross", a, b, axis);
  if (pairs.shape.back() != 3) {
    fail(ErrorKind::value, "cross: got vectors of ", pairs.shape.back(), " elements along axis ",
         axis, ", but they must have 3");
  }
  const DType dtype = promote_types(a.dtype(), b.dtype());
  if (dtype == DType::bool_) fail(ErrorKind::type, "cross: got bool, but expected numbers");
  // Any integer wraps around to the low bits of the unsigned result.
  const DType arithmetic = is_floating(dtype) ? widened(dtype) : DType::uint64;
  const Tensor left = broadcast_to(pairs.a.astype(arithmetic), pairs.shape).contiguous();
  const Tensor right = broadcast_to(pairs.b.astype(arithmetic), pairs.shape).contiguous();
  const Tensor out = empty(pairs.shape, arithmetic, a.device());
  submit_step(out, CrossProducts{left.data(), right.data(), out.data(), out.size() / 3});
  const int place = normalize_axis("cross", axis, out.ndim());
  return with_axis_moved(out, out.ndim() - 1, place).astype(dtype).contiguous();
}

Tensor tensordot(const Tensor& a, const Tensor& b, int axes) {
  const int most = std::min(a.ndim(), b.ndim());
  if (axes < 0 || axes > most) {
    fail(ErrorKind::value, "tensordot: got ", axes, " axes to sum for shapes ", a.shape(), " and ",
         b.shape(), ", but expected 0 to ", most);
  }
  Shape a_axes;
  Shape b_axes;
  for (int i = 0; i < axes; ++i) {
    a_axes.push_back(i - axes);
    b_axes.push_back(i);
  }
  return tensordot(a, b, a_axes, b_axes);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes) {
  op_stream("tensordot", a, b);
  const Contraction left(a, a_axes);
  const Contraction right(b, b_axes);
  if (left.summed_sizes != right.summed_sizes) {
    fail(ErrorKind::value, "tensordot: the axes to sum have sizes ", left.summed_sizes, " and ",
         right.summed_sizes, ", but these must match");
  }
  const Shape shape = joined(left.free_sizes, right.free_sizes);
  const std::int64_t depth = checked_count(left.summed_sizes);
  const Tensor rows = reshape(transpose(a, joined(left.free_axes, left.summed_axes)),
                              {checked_count(left.free_sizes), depth});
  const Tensor columns = reshape(transpose(b, joined(right.summed_axes, right.free_axes)),
                                 {depth, checked_count(right.free_sizes)});
  return reshape(matmul(rows, columns), shape);
}

Tensor matrix_power(const Tensor& a, std::int64_t n) {
  check_square("matrix_power", a);
  if (n == 1 || (n >= 0 && a.size() == 0)) return a.copy();
  if (n == 0) {
    return broadcast_to(eye(a.shape(-1), a.shape(-1), 0, a.dtype(), a.device()), a.shape()).copy();
  }
  Tensor square = n < 0 ? inv(a) : a;
  std::optional<Tensor> result;
  const auto bits = static_cast<std::uint64_t>(n);
  for (std::uint64_t exponent = n < 0 ? 0 - bits : bits;; exponent /= 2) {
    if (exponent % 2 == 1) result = result ? matmul(*result, square) : square;
    if (exponent == 1) return *result;
    square = matmul(square, square);
  }
}

}  // namespace pumice::linalg
