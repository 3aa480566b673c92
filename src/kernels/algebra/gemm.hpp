#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/jobs/matmul.hpp"
#include "kernels/families.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// Each back end's tuned product, for floats and a depth above 0. It returns false, having done
/// nothing, for a shape that is better left to the portable kernel.
bool try_gemm(const Stream& stream, const MatmulJob& job);

/// An operand in the terms of a row-major BLAS.
struct BlasLayout {
  bool transposed;
  std::int64_t leading;
};

inline BlasLayout blas_layout(const Matrices& matrices, std::int64_t columns) {
  const bool row_major = matrices.column_stride == 1 && matrices.row_stride >= columns;
  return {!row_major, row_major ? matrices.row_stride : matrices.column_stride};
}

/// Whether every size and leading dimension fits BLAS's 32-bit integers.
inline bool fits_blas(const MatmulJob& job) {
  return std::max({job.batch, job.rows, job.columns, job.depth, job.out.row_stride,
                   blas_layout(job.a, job.depth).leading,
                   blas_layout(job.b, job.columns).leading}) <= std::numeric_limits<int>::max();
}

inline double multiplications_per_matrix(const MatmulJob& job) {
  return static_cast<double>(job.rows * job.columns) * static_cast<double>(job.depth);
}

}  // namespace pumice::detail::PUMICE_TARGET
