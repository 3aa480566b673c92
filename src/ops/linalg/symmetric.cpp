// The factorisations of symmetric matrices.

#include <pumice/linalg.hpp>
#include <pumice/ops.hpp>

#include "ops/linalg/operands.hpp"

namespace pumice::linalg {
namespace {

using namespace detail;

/// The power of two at or below each matrix's largest magnitude, by which it divides exactly. It is
/// never zero, and is infinite for a matrix that is not finite.
Tensor matrix_scales(const Tensor& a) {
  const bool single = a.dtype() == DType::float32;
  const double smallest =
      single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  Tensor scales = maximum(max(abs(a), {-2, -1}, true), smallest);
  const Tensor bits = Tensor::wrap(scales.data(), scales.shape(), scales.strides(),
                                   single ? DType::int32 : DType::int64, a.device());
  bits &= single ? std::int64_t{0xff} << 23 : std::int64_t{0x7ff} << 52;
  return scales;
}

Eigh decompose(const char* op, const Tensor& a, bool wants_vectors) {
  check_square(op, a);
  const DType dtype = solver_dtype(op, a);
  const Shape batch = batch_shape(a);
  const std::int64_t size = a.shape(-1);
  Eigh result{empty(joined(batch, {size}), dtype, a.device()),
              empty(joined(batch, {size, wants_vectors ? size : 0}), dtype, a.device())};
  const auto& [values, vectors] = result;
  if (a.size() == 0) return result;
  if (size == 3) {
    op_stream(op, a);
    const Tensor dense = a.astype(dtype).contiguous();
    submit_step(dense, Eigh3{dense.data(), checked_count(batch), values.data(),
                             wants_vectors ? vectors.data() : nullptr});
    return result;
  }
  // The solvers get zeros in place of a matrix that is not finite. Its scale then makes NaN of the
  // results.
  const Tensor upper = triu(transposed_matrices(a).astype(dtype));
  const Tensor scales = matrix_scales(upper);
  const Tensor matrices =
      transposed_matrices(where(isfinite(scales), upper /= scales, 0).contiguous());
  submit_step(matrices, FactorEigh{batch_of(matrices), values.data(), batch_of(vectors)});
  values *= select(scales, -1, 0);
  if (wants_vectors) {
    submit_step(matrices, OrientColumns{batch_of(matrices)});
    add(matrices, scales * 0, vectors);
  }
  return result;
}

}  // namespace

Tensor cholesky(const Tensor& a, bool upper) {
  check_square("cholesky", a);
  const DType dtype = solver_dtype("cholesky", a);
  // A row-major lower triangle is the column-major upper one that the job takes.
  const Tensor lower = tril((upper ? transposed_matrices(a) : a).astype(dtype));
  submit_step(lower, FactorCholesky{batch_of(lower)});
  refuse_first_found("cholesky", lower, FindIndefinite{batch_of(lower), nullptr},
                     "is not positive definite, or not finite");
  return upper ? transposed_matrices(lower).contiguous() : lower;
}

Eigh eigh(const Tensor& a) { return decompose("eigh", a, true); }

Tensor eigvalsh(const Tensor& a) { return decompose("eigvalsh", a, false).eigenvalues; }

}  // namespace pumice::linalg
