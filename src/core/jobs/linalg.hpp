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

struct LinalgJob {
  DType dtype;  ///< float32 or float64.
  std::variant<FactorLu, SolveLu, Determinants, FindSingular, MarkPermutations, FactorSvd> step;
};

}  // namespace pumice::detail
