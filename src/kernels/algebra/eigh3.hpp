#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <pumice/half.hpp>

#include "core/integer_math.hpp"
#include "core/jobs/linalg.hpp"
#include "kernels/algebra/jacobi_rotation.hpp"

namespace pumice::detail {

/// `a`, unless the magnitude of `b` is greater.
template <class T>
PUMICE_HD T greater_in_magnitude(T a, T b) {
  return std::fabs(b) > std::fabs(a) ? b : a;
}

/// Jacobi's method for one symmetric 3 x 3 matrix. A closed formula would lose half the digits of
/// two close eigenvalues, and all those of a flat covariance's smallest.
///
/// The elements of its state lie `stride` apart: in registers on a GPU, and on the CPU between
/// those of other matrices, so that a loop over them is vectorised. Sweeps after convergence change
/// no result, so none depends on those neighbours.
template <class T, int stride = 1>
class Jacobi3 {
 public:
  static constexpr int state_size = 16;
  /// It takes three to five.
  static constexpr int most_sweeps = 16;

  PUMICE_HD explicit Jacobi3(T* state) : state_(state) {}

  PUMICE_HD void load(const Eigh3& step, std::int64_t matrix) const {
    const T* a = static_cast<const T*>(step.matrices) + 9 * matrix;
    for_axes([&](int i) { diagonal(i) = a[4 * i]; });
    opposite(0) = a[7];
    opposite(1) = a[6];
    opposite(2) = a[3];
  }

  /// Scales the matrix by a power of two, so that no square overflows or underflows. One that is
  /// not finite gets a scale of NaN, which reaches every result.
  PUMICE_HD void start() const {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr T smallest = std::numeric_limits<T>::min();
    T largest = smallest;
    T nan_or_zero = 0;
    for_axes([&](int i) {
      largest = greater(largest, greater(std::fabs(diagonal(i)), std::fabs(opposite(i))));
      nan_or_zero += diagonal(i) * 0 + opposite(i) * 0;
    });
    const Bits exponent = bit_cast<Bits>(lesser(largest, 1 / smallest)) &
                          bit_cast<Bits>(std::numeric_limits<T>::infinity());
    scale() = bit_cast<T>(exponent) + nan_or_zero;
    const T inverse = 1 / scale();
    for_axes([&](int i) {
      diagonal(i) *= inverse;
      opposite(i) *= inverse;
      for_axes([&](int j) { vector(i, j) = T(i == j); });
    });
  }

  /// Clears the element in row p and column q. A sweep is (0, 1), (0, 2) and (1, 2).
  PUMICE_HD void rotate(int p, int q) const {
    const Rotation<T> rotation = annihilate(diagonal(p), diagonal(q), opposite(3 - p - q));
    rotation.apply(opposite(q), opposite(p));
    for_axes([&](int i) { rotation.apply(vector(i, p), vector(i, q)); });
  }

  /// After a sweep, whether the matrix is diagonal.
  PUMICE_HD bool has_converged() const {
    const int needed = int{needs_rotation(diagonal(0), diagonal(1), opposite(2))} +
                       int{needs_rotation(diagonal(0), diagonal(2), opposite(1))};
    return needed == 0;
  }

  /// Sorts, undoes the scaling, and settles the signs. Adding zero turns -0 into 0.
  PUMICE_HD void finish() const {
    order(0, 1);
    order(1, 2);
    order(0, 1);
    const T nan_or_zero = scale() * 0;
    for_axes([&](int j) {
      diagonal(j) = diagonal(j) * scale() + 0;
      const T leading =
          greater_in_magnitude(greater_in_magnitude(vector(0, j), vector(1, j)), vector(2, j));
      const T sign = std::copysign(T{1}, leading);
      for_axes([&](int i) { vector(i, j) = vector(i, j) * sign + nan_or_zero; });
    });
  }

  PUMICE_HD void store(const Eigh3& step, std::int64_t matrix) const {
    for_axes([&](int i) { static_cast<T*>(step.values)[3 * matrix + i] = diagonal(i); });
    if (step.vectors == nullptr) return;
    T* out = static_cast<T*>(step.vectors) + 9 * matrix;
    for_axes([&](int i) { for_axes([&](int j) { out[3 * i + j] = vector(i, j); }); });
  }

 private:
  /// A loop that every compiler unrolls.
  template <class Body>
  static PUMICE_HD void for_axes(const Body& body) {
    body(0);
    body(1);
    body(2);
  }

  PUMICE_HD T& diagonal(int i) const { return state_[i * stride]; }
  /// The element off the diagonal that is in neither row i nor column i.
  PUMICE_HD T& opposite(int i) const { return state_[(3 + i) * stride]; }
  PUMICE_HD T& vector(int row, int column) const { return state_[(6 + 3 * row + column) * stride]; }
  PUMICE_HD T& scale() const { return state_[15 * stride]; }

  PUMICE_HD void order(int p, int q) const {
    const bool swaps = diagonal(q) < diagonal(p);
    const auto place = [swaps](T& first, T& second) {
      const T a = first;
      const T b = second;
      first = swaps ? b : a;
      second = swaps ? a : b;
    };
    place(diagonal(p), diagonal(q));
    for_axes([&](int i) { place(vector(i, p), vector(i, q)); });
  }

  T* state_;
};

}  // namespace pumice::detail
