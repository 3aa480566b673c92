#pragma once

// Gaussian elimination on one column-major matrix. The ranges let a blocked algorithm use the same
// steps.

#include <cmath>
#include <cstdint>

#include "core/integer_math.hpp"
#include "kernels/algebra/team.hpp"

namespace pumice::detail {

/// Factors columns [begin, end) with partial pivoting, and touches no others.
template <class T, class Team>
PUMICE_HD void factor_columns(const Team& team, T* matrix, std::int64_t rows, std::int64_t begin,
                              std::int64_t end, std::int32_t* pivots) {
  for (std::int64_t j = begin; j < lesser(end, rows); ++j) {
    T* column = matrix + j * rows;
    T largest = -1;
    std::int64_t candidate = j;
    for (std::int64_t i = j + team.rank(); i < rows; i += Team::size) {
      const T magnitude = std::fabs(column[i]);
      if (magnitude > largest) {
        largest = magnitude;
        candidate = i;
      }
    }
    const bool wins = team.max(largest) == largest;
    const std::int64_t pivot = -team.max(wins ? -candidate : -rows);
    team.meet();

    if (team.rank() == 0) pivots[j] = static_cast<std::int32_t>(pivot + 1);
    for (std::int64_t c = begin + team.rank(); c < end; c += Team::size) {
      exchange(matrix[c * rows + j], matrix[c * rows + pivot]);
    }
    team.meet();

    const T diagonal = column[j];
    for (std::int64_t i = j + 1 + team.rank(); i < rows; i += Team::size) {
      // Dividing, where a reciprocal would be quicker, makes a repeated row cancel exactly.
      const T factor = diagonal == 0 ? column[i] : column[i] / diagonal;
      column[i] = factor;
      for (std::int64_t c = j + 1; c < end; ++c) {
        matrix[c * rows + i] -= factor * matrix[c * rows + j];
      }
    }
    team.meet();
  }
}

template <class T>
PUMICE_HD void swap_rows(T* x, const std::int32_t* pivots, int begin, int end) {
  for (int j = begin; j < end; ++j) exchange(x[j], x[pivots[j] - 1]);
}

/// Solves for `x[begin:end]` with that diagonal block's unit lower triangle.
template <class T>
PUMICE_HD void solve_lower(const T* factors, std::int64_t rows, T* x, int begin, int end) {
  for (int j = begin; j < end; ++j) {
    const T known = x[j];
    for (int i = j + 1; i < end; ++i) x[i] -= known * factors[j * rows + i];
  }
}

template <class T>
PUMICE_HD void solve_upper(const T* factors, std::int64_t rows, T* x, int begin, int end) {
  for (int j = end - 1; j >= begin; --j) {
    const T known = x[j] / factors[j * rows + j];
    x[j] = known;
    for (int i = begin; i < j; ++i) x[i] -= known * factors[j * rows + i];
  }
}

}  // namespace pumice::detail
