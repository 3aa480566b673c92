#pragma once

#include <cstdint>
#include <optional>

#include <pumice/ops/matmul.hpp>
#include <pumice/ops/operand.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/tensor.hpp>

// An op on matrices takes them in the last two axes, and a batch of them in any others.
namespace pumice::linalg {

// Factorisations and solvers. float32 stays float32, bool and integers give float64, and 16-bit
// floats are an error.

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

/// `a = q @ r`, where k is the lesser of m and n.
struct Qr {
  Tensor q;  ///< [m, k], or [m, m] if complete, with orthonormal columns.
  Tensor r;  ///< [k, n], or [m, n] if complete: upper triangular.
};

struct Eigh {
  Tensor eigenvalues;  ///< [n], in ascending order.
  /// [n, n], one in each column. The first of a vector's elements of greatest magnitude is
  /// positive.
  Tensor eigenvectors;
};

/// The determinant is `sign * exp(logabsdet)`. A singular matrix gives 0 and minus infinity.
struct Slogdet {
  Tensor sign;
  Tensor logabsdet;
};

/// With partial pivoting. `a` may be singular, and need not be square.
PUMICE_API Lu lu(const Tensor& a);
PUMICE_API PackedLu lu_ipiv(const Tensor& a);
PUMICE_API Tensor det(const Tensor& a);
PUMICE_API Slogdet slogdet(const Tensor& a);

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

/// The pseudo-inverse and the int64 rank. Singular values up to `rtol` times the largest count as
/// zero. It broadcasts with the batch, and by default is the dtype's epsilon times the greater of m
/// and n. These wait, as `svd` does.
PUMICE_API Tensor pinv(const Tensor& a, const std::optional<Operand>& rtol = {});
PUMICE_API Tensor matrix_rank(const Tensor& a, const std::optional<Operand>& rtol = {});

/// The lower triangular `l` with `a = l @ l.T`, from the lower triangle of `a`. With `upper`, it is
/// `l.T`, from the upper one. A matrix that is not positive definite is an error, so this waits.
PUMICE_API Tensor cholesky(const Tensor& a, bool upper = false);

/// By Householder reflections, with LAPACK's signs.
PUMICE_API Qr qr(const Tensor& a, bool complete = false);

/// For symmetric matrices, of which these read the lower triangle. One with a NaN or an infinity
/// there gives NaN throughout.
PUMICE_API Eigh eigh(const Tensor& a);
PUMICE_API Tensor eigvalsh(const Tensor& a);

// Views and products. They take any dtype, and promote as `matmul` does.

using pumice::matmul;

/// A view with the last two axes swapped.
PUMICE_API Tensor matrix_transpose(const Tensor& a);
/// A view of each matrix's diagonal. A positive `offset` is above the main one.
PUMICE_API Tensor diagonal(const Tensor& a, std::int64_t offset = 0);
/// The sum of that diagonal: by default with the dtypes of `sum`, or else after a cast to `dtype`.
PUMICE_API Tensor trace(const Tensor& a, std::int64_t offset = 0, std::optional<DType> dtype = {});

/// Each element of one vector times each of another.
PUMICE_API Tensor outer(const Tensor& a, const Tensor& b);
/// The products of the vectors along `axis` of each operand. The other axes broadcast.
PUMICE_API Tensor vecdot(const Tensor& a, const Tensor& b, int axis = -1);
/// Likewise, for vectors of three numbers. The result has its own along its `axis`.
PUMICE_API Tensor cross(const Tensor& a, const Tensor& b, int axis = -1);

/// Sums products over the last `axes` axes of `a` and the first of `b`, or over the listed pairs.
/// The result has the other axes of `a`, then those of `b`.
PUMICE_API Tensor tensordot(const Tensor& a, const Tensor& b, int axes = 2);
PUMICE_API Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes,
                            const Shape& b_axes);

/// A negative power is that of `inv(a)`.
PUMICE_API Tensor matrix_power(const Tensor& a, std::int64_t n);

// Norms. Floats keep their dtype, and the others give float64.

/// `sum(abs(a) ** ord) ** (1 / ord)` over `axes`. An infinite `ord` gives the greatest or least
/// magnitude, and 0 counts the elements that are not zero.
PUMICE_API Tensor vector_norm(const Tensor& a, const Axes& axes = {}, bool keepdims = false,
                              double ord = 2);

/// Sums are of magnitudes. Those norms that need singular values wait, as `svd` does.
enum class MatrixNorm : std::uint8_t {
  frobenius,
  nuclear,
  max_column_sum,      ///< NumPy's `ord` of 1.
  min_column_sum,      ///< -1.
  max_singular_value,  ///< 2.
  min_singular_value,  ///< -2.
  max_row_sum,         ///< Infinity.
  min_row_sum,         ///< Minus infinity.
};

PUMICE_API Tensor matrix_norm(const Tensor& a, MatrixNorm norm = MatrixNorm::frobenius,
                              bool keepdims = false);

}  // namespace pumice::linalg
