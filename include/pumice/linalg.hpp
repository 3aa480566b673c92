#pragma once

#include <optional>

#include <pumice/tensor.hpp>

// Each op takes matrices in the last two axes, and a batch of them in any others. float32 stays
// float32, bool and integers give float64, and 16-bit floats are an error.
namespace pumice::linalg {

/// `a = p @ l @ u`, where k is the lesser of m and n.
struct Lu {
  Tensor p;  ///< [m, m]: a permutation.
  Tensor l;  ///< [m, k]: lower triangular, with ones on the diagonal.
  Tensor u;  ///< [k, n]: upper triangular.
};

/// The same factors as LAPACK's `getrf` leaves them.
struct PackedLu {
  Tensor ipiv;  ///< int32 [k]: step j swaps row j with row `ipiv[j] - 1`.
  Tensor lu;    ///< [m, n]: u, with l below the diagonal.
};

/// `a = u[:, :k] @ diag(s) @ vh[:k]`, where k is the lesser of m and n.
struct Svd {
  Tensor u;   ///< [m, m], or [m, k] if thin.
  Tensor s;   ///< [k], in descending order.
  Tensor vh;  ///< [n, n], or [k, n] if thin.
};

struct LeastSquares {
  Tensor solution;
  /// The sum of squares for each column of `b`. Empty unless m > n and every rank is n.
  Tensor residuals;
  Tensor rank;  ///< int64.
  Tensor singular_values;
};

/// With partial pivoting. `a` may be singular, and need not be square.
PUMICE_API Lu lu(const Tensor& a);
PUMICE_API PackedLu lu_ipiv(const Tensor& a);
PUMICE_API Tensor det(const Tensor& a);

/// The `x` with `a @ x = b`. `b` is a vector if it has one axis; otherwise the batches broadcast.
/// A singular matrix is an error, so this waits for the stream.
PUMICE_API Tensor solve(const Tensor& a, const Tensor& b);
/// Waits, as `solve` does.
PUMICE_API Tensor inv(const Tensor& a);

/// A NaN or an infinity is an error, so these two wait for the stream.
PUMICE_API Svd svd(const Tensor& a, bool full_matrices = true);
PUMICE_API Tensor svdvals(const Tensor& a);

/// The shortest `x` that minimises `|a @ x - b|`, computed in float64 if the device has it.
/// Singular values up to `rcond` times the largest count as zero; by default, `rcond` is the
/// rounding error of that arithmetic times the greater of m and n. Waits, as `svd` does.
PUMICE_API LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond = {});

}  // namespace pumice::linalg
