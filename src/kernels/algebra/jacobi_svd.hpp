#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/integer_math.hpp"
#include "core/jobs/linalg.hpp"
#include "kernels/algebra/team.hpp"

namespace pumice::detail {

/// The one-sided Jacobi SVD of one matrix: it rotates pairs of columns until all are orthogonal.
/// Their lengths are then the singular values, and their directions U.
///
/// A team member owns every `Team::size`-th element of each vector and touches no other, so the
/// members share nothing but sums.
template <class T, class Team>
class JacobiSvd {
 public:
  PUMICE_HD JacobiSvd(const Team& team, const FactorSvd& step, std::int64_t matrix)
      : team_(team),
        input_(step.matrices.at<T>(matrix)),
        left_(step.wants_vectors() ? step.left.at<T>(matrix) : input_),
        right_(step.wants_vectors() ? step.right.at<T>(matrix) : nullptr),
        values_(step.values_of<T>(matrix)),
        rows_(step.matrices.rows),
        columns_(step.matrices.columns),
        vectors_(step.left.columns) {}

  PUMICE_HD void run() const {
    const T scale = start();
    for (int sweep = 0; sweep < most_sweeps; ++sweep) {
      bool rotated = false;
      for (int p = 0; p < columns_; ++p) {
        for (int q = p + 1; q < columns_; ++q) rotated |= rotate(p, q);
      }
      if (!rotated) break;
    }
    int rank = 0;
    for (int p = 0; p < columns_; ++p) {
      const T squared_length = bring_longest_to(p);
      const T length = std::sqrt(squared_length);
      if (team_.rank() == 0) values_[p] = length * scale;
      if (squared_length > negligible) {
        if (p < vectors_) divide(p, length);
        ++rank;
      }
    }
    for (int p = rank; p < vectors_; ++p) complete_basis(p);
  }

 private:
  static constexpr T epsilon = std::numeric_limits<T>::epsilon();
  /// A squared length that is far below rounding error, and still far from underflow.
  static constexpr T negligible = epsilon * epsilon * epsilon * epsilon;
  /// Convergence is quadratic, and takes about ten.
  static constexpr int most_sweeps = 60;

  PUMICE_HD T* column(int p) const { return left_ + p * rows_; }
  PUMICE_HD T& right(int p, std::int64_t i) const { return right_[i * columns_ + p]; }

  template <class Body>
  PUMICE_HD void for_own(std::int64_t length, const Body& body) const {
    for (std::int64_t i = team_.rank(); i < length; i += Team::size) body(i);
  }

  PUMICE_HD T dot(int p, int q) const {
    T sum = 0;
    for_own(rows_, [&](std::int64_t i) { sum += column(p)[i] * column(q)[i]; });
    return team_.sum(sum);
  }

  PUMICE_HD void divide(int p, T divisor) const {
    for_own(rows_, [&](std::int64_t i) { column(p)[i] /= divisor; });
  }

  /// Scales the largest element to 1, so that no square overflows, and returns the factor.
  PUMICE_HD T start() const {
    T largest = 0;
    for (int p = 0; p < columns_; ++p) {
      const T* source = input_ + p * rows_;
      for_own(rows_, [&](std::int64_t i) { largest = greater(largest, std::fabs(source[i])); });
    }
    largest = team_.max(largest);
    const T scale = largest == 0 ? T{1} : largest;
    for (int p = 0; p < columns_; ++p) {
      for_own(rows_, [&](std::int64_t i) { column(p)[i] = input_[p * rows_ + i] / scale; });
      if (right_ != nullptr) for_own(columns_, [&](std::int64_t i) { right(p, i) = T(i == p); });
    }
    return scale;
  }

  /// Makes two columns orthogonal. Returns false if they already were.
  PUMICE_HD bool rotate(int p, int q) const {
    T* x = column(p);
    T* y = column(q);
    T xx = 0;
    T yy = 0;
    T xy = 0;
    for_own(rows_, [&](std::int64_t i) {
      xx += x[i] * x[i];
      yy += y[i] * y[i];
      xy += x[i] * y[i];
    });
    xx = team_.sum(xx);
    yy = team_.sum(yy);
    xy = team_.sum(xy);
    const T tolerance = (rows_ <= 16 ? 2 : 8) * epsilon;
    if (lesser(xx, yy) <= negligible) return false;
    if (std::fabs(xy) <= tolerance * std::sqrt(xx) * std::sqrt(yy)) return false;

    const T cotangent = (yy - xx) / (2 * xy);  // Of twice the angle.
    const T steepness = std::fabs(cotangent);
    const T cosecant = steepness * epsilon > 1 ? steepness : std::sqrt(1 + steepness * steepness);
    const T tangent = (cotangent < 0 ? T{-1} : T{1}) / (steepness + cosecant);
    const T cosine = 1 / std::sqrt(1 + tangent * tangent);
    const T sine = cosine * tangent;
    const auto turn = [&](T& first, T& second) {
      const T held = first;
      first = cosine * held - sine * second;
      second = sine * held + cosine * second;
    };
    for_own(rows_, [&](std::int64_t i) { turn(x[i], y[i]); });
    if (right_ != nullptr)
      for_own(columns_, [&](std::int64_t i) { turn(right(p, i), right(q, i)); });
    return true;
  }

  /// One step of a selection sort. Returns the column's squared length.
  PUMICE_HD T bring_longest_to(int p) const {
    int longest = p;
    T most = dot(p, p);
    for (int q = p + 1; q < columns_; ++q) {
      const T squared_length = dot(q, q);
      if (squared_length > most) {
        most = squared_length;
        longest = q;
      }
    }
    if (longest != p) {
      for_own(rows_, [&](std::int64_t i) { exchange(column(p)[i], column(longest)[i]); });
      if (right_ != nullptr) {
        for_own(columns_, [&](std::int64_t i) { exchange(right(p, i), right(longest, i)); });
      }
    }
    return most;
  }

  /// Makes column `p` a unit vector orthogonal to those before it, starting from the coordinate
  /// axis that lies farthest from their span.
  PUMICE_HD void complete_basis(int p) const {
    T farthest = -1;
    std::int64_t candidate = 0;
    for_own(rows_, [&](std::int64_t i) {
      T distance = 1;
      for (int q = 0; q < p; ++q) distance -= column(q)[i] * column(q)[i];
      if (distance > farthest) {
        farthest = distance;
        candidate = i;
      }
    });
    const bool wins = team_.max(farthest) == farthest;
    const std::int64_t axis = -team_.max(wins ? -candidate : -rows_);
    for_own(rows_, [&](std::int64_t i) { column(p)[i] = T(i == axis); });
    // The second pass removes the first one's rounding error.
    for (int pass = 0; pass < 2; ++pass) {
      for (int q = 0; q < p; ++q) {
        const T overlap = dot(p, q);
        for_own(rows_, [&](std::int64_t i) { column(p)[i] -= overlap * column(q)[i]; });
      }
    }
    divide(p, std::sqrt(dot(p, p)));
  }

  Team team_;
  T* input_;
  T* left_;
  T* right_;
  T* values_;
  std::int64_t rows_;
  int columns_;
  int vectors_;
};

}  // namespace pumice::detail
