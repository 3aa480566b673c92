#pragma once

#include <cstdint>

#include "core/integer_math.hpp"
#include "core/jobs/linalg.hpp"
#include "kernels/algebra/jacobi_rotation.hpp"
#include "kernels/algebra/team.hpp"

namespace pumice::detail {

/// Jacobi's method for one symmetric matrix: it rotates pairs of rows and columns until only the
/// diagonal is left. A sweep pairs them as a round-robin tournament does, so that the rotations of
/// a round are independent, and a team shares them out. Any team gives the same bits.
template <class T, class Team>
class JacobiEigh {
 public:
  PUMICE_HD JacobiEigh(const Team& team, const FactorEigh& step, std::int64_t matrix)
      : team_(team),
        lower_((step.wants_vectors() ? step.scratch : step.matrices).template at<T>(matrix)),
        vectors_(step.wants_vectors() ? step.matrices.at<T>(matrix) : nullptr),
        values_(step.values_of<T>(matrix)),
        size_(step.matrices.rows),
        rounds_(size_ - 1 + size_ % 2) {}

  PUMICE_HD void run() const {
    if (vectors_ != nullptr) {
      for_own_cells(team_, size_, size_, [&](int j, int i) {
        lower_[j * size_ + i] = vectors_[j * size_ + i];
        vectors_[j * size_ + i] = T(i == j);
      });
      team_.meet();
    }
    for (int sweep = 0; sweep < most_sweeps; ++sweep) {
      bool rotated = false;
      for (int round = 0; round < rounds_; ++round) {
        if (!find_rotations(round)) continue;
        apply_rotations(round);
        rotated = true;
      }
      if (!rotated) break;
    }
    sort();
  }

 private:
  /// Convergence is quadratic, and takes about ten.
  static constexpr int most_sweeps = 60;

  struct Pair {
    int p;
    int q;
  };

  PUMICE_HD int pair_count() const { return size_ / 2; }

  /// With an odd size, the row with the round's number is in no pair.
  PUMICE_HD Pair pair(int round, int k) const {
    const int distance = k + size_ % 2;
    if (distance == 0) return {round, rounds_};
    const int p = round + distance;
    const int q = round - distance;
    return {p < rounds_ ? p : p - rounds_, q < 0 ? q + rounds_ : q};
  }

  PUMICE_HD T& at(int i, int j) const { return lower_[lesser(i, j) * size_ + greater(i, j)]; }

  /// A round's rotations lie where the eigenvalues will.
  PUMICE_HD Rotation<T> rotation(int k) const { return {values_[2 * k], values_[2 * k + 1]}; }

  /// Diagonalises each pair's own block. Returns whether any took a rotation.
  PUMICE_HD bool find_rotations(int round) const {
    int needed = 0;
    for (int k = team_.rank(); k < pair_count(); k += Team::size) {
      const Pair rows = pair(round, k);
      T& pp = at(rows.p, rows.p);
      T& qq = at(rows.q, rows.q);
      T& pq = at(rows.p, rows.q);
      needed |= needs_rotation(pp, qq, pq);
      const Rotation<T> found = annihilate(pp, qq, pq);
      values_[2 * k] = found.sine;
      values_[2 * k + 1] = found.half_tangent;
    }
    team_.meet();
    return team_.max(needed) != 0;
  }

  PUMICE_HD void apply_rotations(int round) const {
    for_own_cells(team_, pair_count(), pair_count(), [&](int k, int l) {
      const Pair rows = pair(round, k);
      const Rotation<T> down = rotation(k);
      if (l == k && size_ % 2 == 1) down.apply(at(rows.p, round), at(rows.q, round));
      if (l >= k) return;
      const Pair columns = pair(round, l);
      const Rotation<T> across = rotation(l);
      T& pp = at(rows.p, columns.p);
      T& pq = at(rows.p, columns.q);
      T& qp = at(rows.q, columns.p);
      T& qq = at(rows.q, columns.q);
      T block[] = {pp, pq, qp, qq};
      down.apply(block[0], block[2]);
      down.apply(block[1], block[3]);
      across.apply(block[0], block[1]);
      across.apply(block[2], block[3]);
      pp = block[0];
      pq = block[1];
      qp = block[2];
      qq = block[3];
    });
    if (vectors_ != nullptr) {
      for_own_cells(team_, pair_count(), size_, [&](int k, int i) {
        const Pair columns = pair(round, k);
        rotation(k).apply(vectors_[columns.p * size_ + i], vectors_[columns.q * size_ + i]);
      });
    }
    team_.meet();
  }

  /// A selection sort of the diagonal, which takes the vectors along.
  PUMICE_HD void sort() const {
    for (int p = 0; p < size_; ++p) {
      int least = p;
      for (int q = p + 1; q < size_; ++q) least = at(q, q) < at(least, least) ? q : least;
      team_.meet();
      if (team_.rank() == 0) {
        values_[p] = at(least, least) + 0;
        at(least, least) = at(p, p);
      }
      for (int i = team_.rank(); vectors_ != nullptr && i < size_; i += Team::size) {
        exchange(vectors_[p * size_ + i], vectors_[least * size_ + i]);
      }
      team_.meet();
    }
  }

  Team team_;
  T* lower_;
  T* vectors_;
  T* values_;
  int size_;
  int rounds_;
};

template <class T, class Team>
PUMICE_HD void factor_matrix(const Team& team, const FactorEigh& step, std::int64_t matrix) {
  JacobiEigh<T, Team>(team, step, matrix).run();
}

}  // namespace pumice::detail
