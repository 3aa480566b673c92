#pragma once

#include <cstdint>
#include <variant>

#include <pumice/dtype.hpp>

// As in LAPACK, matrices here are dense and column-major, and step j of an LU factorisation swaps
// row j with row `pivots[j] - 1`. The matrices of a batch follow one another.
namespace pumice::detail {

struct MatrixBatch {
  void* data;
  std::int64_t count;
  int rows;
  int columns;

  template <class T>
  PUMICE_HD T* at(std::int64_t matrix, std::int64_t column = 0) const {
    return static_cast<T*>(data) + (matrix * columns + column) * rows;
  }
  PUMICE_HD int diagonal() const { return rows < columns ? rows : columns; }
};

/// Replaces each matrix with its two triangles.
struct FactorLu {
  MatrixBatch matrices;
  std::int32_t* pivots;  ///< [count, diagonal].

  PUMICE_HD std::int32_t* pivots_of(std::int64_t matrix) const {
    return pivots + matrix * matrices.diagonal();
  }
};

/// Replaces each column of `sides` with its solution.
struct SolveLu {
  FactorLu factors;
  MatrixBatch sides;
};

struct Determinants {
  FactorLu factors;
  void* out;
};

struct LogDeterminants {
  FactorLu factors;
  void* signs;
  void* logs;
};

/// Lowers `*first` to the index of the first matrix with a zero on its diagonal.
struct FindSingular {
  FactorLu factors;
  std::int64_t* first;
};

/// Sets the ones of each row-major permutation matrix, in `out`, which holds zeros.
struct MarkPermutations {
  FactorLu factors;
  void* out;
};

/// The SVD of finite matrices with `rows >= columns > 0`, which it overwrites.
struct FactorSvd {
  MatrixBatch matrices;
  void* values;       ///< [count, columns].
  MatrixBatch left;   ///< U, thin or square. Null, with no columns, if only values are wanted.
  MatrixBatch right;  ///< The transpose of V, or null likewise.

  template <class T>
  PUMICE_HD T* values_of(std::int64_t matrix) const {
    return static_cast<T*>(values) + matrix * matrices.columns;
  }
  PUMICE_HD bool wants_vectors() const { return left.columns > 0; }
};

/// Replaces each upper triangle, which has zeros below it, with the U of `A = U.T @ U`. If there is
/// none, it leaves something on the diagonal that is not a positive, finite number.
struct FactorCholesky {
  MatrixBatch matrices;
};

/// Lowers `*first` to the index of the first matrix that had no such factor.
struct FindIndefinite {
  MatrixBatch factors;
  std::int64_t* first;
};

/// Replaces each matrix, which is not empty, with R and the reflections below it, and fills `q`.
struct FactorQr {
  MatrixBatch matrices;
  void* weights;  ///< [count, diagonal]: LAPACK's tau for each reflection.
  MatrixBatch q;  ///< With `diagonal` columns, or square.

  template <class T>
  PUMICE_HD T* weights_of(std::int64_t matrix) const {
    return static_cast<T*>(weights) + matrix * matrices.diagonal();
  }
};

/// The eigenvalues, ascending, of symmetric matrices, given as lower triangles that are finite and
/// scaled to about 1. It overwrites them: with the eigenvectors, if those are wanted.
struct FactorEigh {
  MatrixBatch matrices;
  void* values;         ///< [count, rows].
  MatrixBatch scratch;  ///< Like `matrices`, or with no columns if only values are wanted.

  template <class T>
  PUMICE_HD T* values_of(std::int64_t matrix) const {
    return static_cast<T*>(values) + matrix * matrices.rows;
  }
  PUMICE_HD bool wants_vectors() const { return scratch.columns > 0; }
};

/// Negates each column in which the first element of greatest magnitude is negative.
struct OrientColumns {
  MatrixBatch matrices;
};

/// All that `linalg::eigh` does, for 3 x 3 matrices. These are row-major, and so are the vectors.
struct Eigh3 {
  const void* matrices;
  std::int64_t count;
  void* values;
  void* vectors;  ///< Null if only values are wanted.
};

/// Each array is [count, 3].
struct CrossProducts {
  const void* a;
  const void* b;
  void* out;
  std::int64_t count;
};

struct LinalgJob {
  DType dtype;  ///< float32 or float64. Cross products take uint64 too.
  std::variant<FactorLu, SolveLu, Determinants, LogDeterminants, FindSingular, MarkPermutations,
               FactorSvd, FactorCholesky, FindIndefinite, FactorQr, FactorEigh, OrientColumns,
               Eigh3, CrossProducts>
      step;
};

}  // namespace pumice::detail
