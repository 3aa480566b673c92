// The ops that rest on an LU factorisation.

#include <pumice/linalg.hpp>
#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "ops/linalg/operands.hpp"

namespace pumice::linalg {
namespace {

using namespace detail;

struct Factors {
  Tensor triangles;  ///< Column-major.
  Tensor pivots;

  FactorLu step() const { return {batch_of(triangles), pivots.data<std::int32_t>()}; }
};

Factors factor(const Tensor& a, const Shape& batch, DType dtype) {
  const std::int64_t diagonal = std::min(a.shape(-2), a.shape(-1));
  Factors factors{column_major_copy(a, batch, dtype),
                  empty(joined(batch, {diagonal}), DType::int32, a.device())};
  submit_step(factors.triangles, factors.step());
  return factors;
}

Tensor solve_systems(const char* op, const Tensor& a, const Tensor& b, DType dtype) {
  const Shape batch = *common_batch(a, b);
  const Tensor solutions = column_major_copy(b, batch, dtype);
  MatrixBatch sides = batch_of(solutions);
  // One matrix is factored once, and takes the whole batch's columns as one right side.
  const bool shared = checked_count(batch_shape(a)) == 1 && sides.count > 1 &&
                      sides.count * sides.columns <= largest_matrix_side;
  if (shared) sides = {sides.data, 1, sides.rows, static_cast<int>(sides.count * sides.columns)};
  const Factors factors = factor(a, shared ? batch_shape(a) : batch, dtype);
  refuse_first_found(op, factors.triangles, FindSingular{factors.step(), nullptr},
                     "is singular; lstsq takes such matrices");
  submit_step(solutions, SolveLu{factors.step(), sides});
  return solutions.contiguous();
}

}  // namespace

Lu lu(const Tensor& a) {
  check_matrices("lu", a);
  const DType dtype = solver_dtype("lu", a);
  const Shape batch = batch_shape(a);
  const Tensor permutations = zeros(joined(batch, {a.shape(-2), a.shape(-2)}), dtype, a.device());
  const Factors factors = factor(a, batch, dtype);
  submit_step(permutations, MarkPermutations{factors.step(), permutations.data()});
  const auto [upper, lower] = triul(factors.triangles);
  const std::int64_t diagonal = factors.pivots.shape(-1);
  return {permutations, slice(lower, -1, 0, diagonal).contiguous(),
          slice(upper, -2, 0, diagonal).contiguous()};
}

PackedLu lu_ipiv(const Tensor& a) {
  check_matrices("lu_ipiv", a);
  const Factors factors = factor(a, batch_shape(a), solver_dtype("lu_ipiv", a));
  return {factors.pivots, factors.triangles.contiguous()};
}

Tensor det(const Tensor& a) {
  check_square("det", a);
  Tensor result = empty(batch_shape(a), solver_dtype("det", a), a.device());
  const Factors factors = factor(a, result.shape(), result.dtype());
  submit_step(result, Determinants{factors.step(), result.data()});
  return result;
}

Slogdet slogdet(const Tensor& a) {
  check_square("slogdet", a);
  const Shape batch = batch_shape(a);
  const DType dtype = solver_dtype("slogdet", a);
  Slogdet result{empty(batch, dtype, a.device()), empty(batch, dtype, a.device())};
  const Factors factors = factor(a, batch, dtype);
  submit_step(result.sign,
              LogDeterminants{factors.step(), result.sign.data(), result.logabsdet.data()});
  return result;
}

Tensor solve(const Tensor& a, const Tensor& b) {
  op_stream("solve", a, b);
  check_square("solve", a);
  const DType dtype = promote_types(solver_dtype("solve", a), solver_dtype("solve", b));
  const Tensor solutions = solve_systems("solve", a, right_sides("solve", a, b), dtype);
  return b.ndim() == 1 ? select(solutions, -1, 0) : solutions;
}

Tensor inv(const Tensor& a) {
  check_square("inv", a);
  const DType dtype = solver_dtype("inv", a);
  if (a.size() == 0) return empty(a.shape(), dtype, a.device());
  return solve_systems("inv", a, eye(a.shape(-1), a.shape(-1), 0, dtype, a.device()), dtype);
}

}  // namespace pumice::linalg
