// The ops that rest on a singular value decomposition.

#include <pumice/linalg.hpp>
#include <pumice/ops.hpp>

#include "ops/linalg/operands.hpp"

namespace pumice::linalg {
namespace {

using namespace detail;

enum class Vectors { none, thin, full };

/// The results may have any layout.
Svd decompose(const char* op, const Tensor& a, DType dtype, Vectors vectors) {
  if (a.shape(-2) < a.shape(-1)) {
    Svd flipped = decompose(op, transposed_matrices(a), dtype, vectors);
    return {transposed_matrices(flipped.vh), flipped.s, transposed_matrices(flipped.u)};
  }
  const Shape batch = batch_shape(a);
  const std::int64_t rows = a.shape(-2);
  const std::int64_t columns = a.shape(-1);
  const std::int64_t right_vectors = vectors == Vectors::none ? 0 : columns;
  const std::int64_t left_vectors = vectors == Vectors::full ? rows : right_vectors;
  Svd result{empty_column_major(batch, rows, left_vectors, dtype, a.device()),
             empty(joined(batch, {columns}), dtype, a.device()),
             empty_column_major(batch, columns, right_vectors, dtype, a.device())};
  if (a.size() == 0) {
    if (result.u.size() > 0) result.u.assign(eye(rows, rows, 0, dtype, a.device()));
    return result;
  }
  const Tensor matrices = column_major_copy(a, batch, dtype);
  if (!all(isfinite(transposed_matrices(matrices))).item<bool>()) {
    fail(ErrorKind::value, op, ": got a NaN or an infinity, but the matrices must be finite");
  }
  submit_step(matrices, FactorSvd{batch_of(matrices), result.s.data(), batch_of(result.u),
                                  batch_of(result.vh)});
  return result;
}

double default_rcond(const Tensor& a, DType arithmetic) {
  const double epsilon = arithmetic == DType::float64 ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon();
  return epsilon * static_cast<double>(std::max(a.shape(-2), a.shape(-1)));
}

/// Which of the singular values `s` of `a` do not count as zero.
Tensor significant(const char* op, const Tensor& a, const Tensor& s,
                   const std::optional<Operand>& rtol) {
  const Tensor largest = slice(s, -1, 0, 1);
  if (const Tensor* each = rtol ? rtol->tensor() : nullptr) {
    op_stream(op, a, *each);
    if (!common_shape(each->shape(), batch_shape(a))) {
      fail(ErrorKind::value, op, ": got an rtol of shape ", each->shape(),
           ", but it must broadcast with the batch, ", batch_shape(a));
    }
    return s > largest * with_unit_axis(each->astype(s.dtype()), each->ndim());
  }
  const double factor = rtol ? rtol->scalar().real() : default_rcond(a, s.dtype());
  if (!(factor >= 0)) {
    fail(ErrorKind::value, op, ": got an rtol of ", factor, ", but it must be 0 or more");
  }
  return s > largest * factor;
}

/// Divides each row by its singular value, or clears it if that is not kept.
Tensor divided_rows(const Tensor& rows, const Tensor& s, const Tensor& kept) {
  return where(with_unit_axis(kept, kept.ndim()), rows / with_unit_axis(s, s.ndim()), 0);
}

}  // namespace

Svd svd(const Tensor& a, bool full_matrices) {
  check_matrices("svd", a);
  const Svd result =
      decompose("svd", a, solver_dtype("svd", a), full_matrices ? Vectors::full : Vectors::thin);
  return {result.u.contiguous(), result.s, result.vh.contiguous()};
}

Tensor svdvals(const Tensor& a) {
  check_matrices("svdvals", a);
  return decompose("svdvals", a, solver_dtype("svdvals", a), Vectors::none).s;
}

LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond) {
  op_stream("lstsq", a, b);
  check_matrices("lstsq", a);
  if (rcond && !(*rcond >= 0)) {
    fail(ErrorKind::value, "lstsq: got an rcond of ", *rcond, ", but it must be 0 or more");
  }
  const DType dtype = promote_types(solver_dtype("lstsq", a), solver_dtype("lstsq", b));
  const DType arithmetic = device_info(a.device()).has_float64 ? DType::float64 : dtype;
  const Tensor sides = right_sides("lstsq", a, b).astype(arithmetic);
  const auto [u, s, vh] = decompose("lstsq", a, arithmetic, Vectors::thin);

  const Tensor kept = significant("lstsq", a, s, rcond);
  const Tensor rank = sum(kept, -1);
  const Tensor projected = matmul(transposed_matrices(u), sides);
  const Tensor solutions = matmul(transposed_matrices(vh), divided_rows(projected, s, kept));

  Tensor residuals = empty({0}, dtype, a.device());
  if (a.shape(-2) > a.shape(-1) && all(kept).item<bool>()) {
    residuals = sum(square(addmm(sides, a, solutions, 1, -1)), -2).astype(dtype);
  }
  return {(b.ndim() == 1 ? select(solutions, -1, 0) : solutions).astype(dtype), residuals, rank,
          s.astype(dtype)};
}

Tensor pinv(const Tensor& a, const std::optional<Operand>& rtol) {
  check_matrices("pinv", a);
  const auto [u, s, vh] = decompose("pinv", a, solver_dtype("pinv", a), Vectors::thin);
  return matmul(transposed_matrices(vh),
                divided_rows(transposed_matrices(u), s, significant("pinv", a, s, rtol)));
}

Tensor matrix_rank(const Tensor& a, const std::optional<Operand>& rtol) {
  check_matrices("matrix_rank", a);
  const Tensor s = decompose("matrix_rank", a, solver_dtype("matrix_rank", a), Vectors::none).s;
  return sum(significant("matrix_rank", a, s, rtol), -1);
}

}  // namespace pumice::linalg
