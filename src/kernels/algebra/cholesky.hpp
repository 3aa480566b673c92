#pragma once

#include <cmath>
#include <cstdint>

#include "core/jobs/linalg.hpp"
#include "kernels/algebra/team.hpp"

namespace pumice::detail {

/// Finds rows [begin, end) of one column-major factor U, and clears that block below its diagonal.
/// What the earlier rows contribute must have been subtracted.
template <class T, class Team>
PUMICE_HD void factor_cholesky_rows(const Team& team, T* matrix, std::int64_t size, int begin,
                                    int end) {
  for (int j = begin; j < end; ++j) {
    T* column = matrix + j * size;
    const auto remainder = [&](const T* other) {
      T sum = 0;
      for (int k = begin; k < j; ++k) sum += column[k] * other[k];
      return other[j] - sum;
    };
    const T root = std::sqrt(remainder(column));
    team.meet();

    if (team.rank() == 0) column[j] = root;
    for (std::int64_t c = j + 1 + team.rank(); c < size; c += Team::size) {
      matrix[c * size + j] = remainder(matrix + c * size) / root;
      if (c < end) column[c] = 0;
    }
    team.meet();
  }
}

template <class T, class Team>
PUMICE_HD void factor_matrix(const Team& team, const FactorCholesky& step, std::int64_t matrix) {
  const MatrixBatch& a = step.matrices;
  factor_cholesky_rows(team, a.at<T>(matrix), a.rows, 0, a.rows);
}

}  // namespace pumice::detail
