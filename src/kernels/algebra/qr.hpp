#pragma once

#include <cmath>
#include <cstdint>

#include "core/integer_math.hpp"
#include "core/jobs/linalg.hpp"
#include "kernels/algebra/team.hpp"

namespace pumice::detail {

/// The QR factorisation of one matrix. Reflection j is `I - weight * v @ v.T`, where v has a one in
/// row j, and below it what is stored under the diagonal of column j.
///
/// A team member owns every `Team::size`-th row, so the members share only sums and the weights.
template <class T, class Team>
class Householder {
 public:
  PUMICE_HD Householder(const Team& team, const FactorQr& step, std::int64_t matrix)
      : team_(team),
        matrix_(step.matrices.at<T>(matrix)),
        q_(step.q.at<T>(matrix)),
        weights_(step.weights_of<T>(matrix)),
        rows_(step.matrices.rows),
        reflections_(step.matrices.diagonal()) {}

  /// Factors columns [begin, end), which have had the earlier reflections, and touches no others.
  PUMICE_HD void factor(int begin, int end) const {
    for (int c = begin; c < end; ++c) {
      update(c, begin, lesser(c, reflections_));
      if (c < reflections_) make_reflection(c);
    }
  }

  /// Applies reflections [begin, end) to a later column.
  PUMICE_HD void update(int column, int begin, int end) const {
    for (int j = begin; j < end; ++j) reflect(j, matrix_ + column * rows_);
  }

  /// One column of Q, once all reflections are known.
  PUMICE_HD void fill_q(int column) const {
    T* x = q_ + column * rows_;
    for_own_from(0, [&](std::int64_t i) { x[i] = T(i == column); });
    for (int j = lesser(column, reflections_ - 1); j >= 0; --j) reflect(j, x);
  }

 private:
  PUMICE_HD bool owns(int row) const { return row % Team::size == team_.rank(); }

  template <class Body>
  PUMICE_HD void for_own_from(std::int64_t first, const Body& body) const {
    std::int64_t i = first - first % Team::size + team_.rank();
    for (i += i < first ? Team::size : 0; i < rows_; i += Team::size) body(i);
  }

  PUMICE_HD void reflect(int j, T* x) const {
    if (weights_[j] == 0) return;
    const T* v = matrix_ + j * rows_;
    T overlap = owns(j) ? x[j] : 0;
    for_own_from(j + 1, [&](std::int64_t i) { overlap += v[i] * x[i]; });
    overlap = team_.sum(overlap) * weights_[j];
    if (owns(j)) x[j] -= overlap;
    for_own_from(j + 1, [&](std::int64_t i) { x[i] -= overlap * v[i]; });
  }

  /// Finds the reflection that clears column j below its diagonal.
  PUMICE_HD void make_reflection(int j) const {
    T* x = matrix_ + j * rows_;
    T largest = 0;
    T magnitudes = 0;
    for_own_from(j + 1, [&](std::int64_t i) {
      largest = greater(largest, std::fabs(x[i]));
      magnitudes += std::fabs(x[i]);
    });
    T weight = 0;
    // Unlike the largest, the sum does not pass over a NaN.
    if (team_.sum(magnitudes) != 0) {
      // -0 is the one number that leaves any sum as it was, with its sign.
      const T diagonal = team_.sum(owns(j) ? x[j] : -T{0});
      // Scaled, so that no square overflows or underflows.
      const T scale = greater(team_.max(largest), std::fabs(diagonal));
      T squares = 0;
      for_own_from(j + 1, [&](std::int64_t i) {
        x[i] /= scale;
        squares += x[i] * x[i];
      });
      const T head = diagonal / scale;
      const T length = std::copysign(std::sqrt(head * head + team_.sum(squares)), head);
      const T factor = 1 / (head + length);
      for_own_from(j + 1, [&](std::int64_t i) { x[i] *= factor; });
      if (owns(j)) x[j] = -length * scale;
      weight = (head + length) / length;
    }
    if (team_.rank() == 0) weights_[j] = weight;
    team_.meet();
  }

  Team team_;
  T* matrix_;
  T* q_;
  T* weights_;
  std::int64_t rows_;
  int reflections_;
};

template <class T, class Team>
PUMICE_HD void factor_matrix(const Team& team, const FactorQr& step, std::int64_t matrix) {
  const Householder<T, Team> householder(team, step, matrix);
  householder.factor(0, step.matrices.columns);
  for (int column = 0; column < step.q.columns; ++column) householder.fill_q(column);
}

}  // namespace pumice::detail
