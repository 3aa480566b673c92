#pragma once

// The step of Jacobi's method for a symmetric matrix whose largest element is about 1. `pp` and
// `qq` are two diagonal elements, and `pq` the one between them. There is no branch, so that a loop
// over matrices can be vectorised.

#include <cmath>
#include <limits>

#include "core/integer_math.hpp"

namespace pumice::detail {

/// In Rutishauser's form. The cosine of a small angle would round to 1, and so lengthen the vectors
/// a little each time.
template <class T>
struct Rotation {
  T sine;
  T half_tangent;  ///< The tangent of half the angle.

  PUMICE_HD void apply(T& p, T& q) const {
    const T held = p;
    p -= sine * (q + half_tangent * held);
    q += sine * (held - half_tangent * q);
  }
};

/// `pq` is compared with the smaller diagonal element, so that small eigenvalues keep their digits,
/// and with a floor whose square cannot underflow.
template <class T>
PUMICE_HD bool needs_rotation(T pp, T qq, T pq) {
  constexpr T epsilon = std::numeric_limits<T>::epsilon();
  return std::fabs(pq) > epsilon / 2 * lesser(std::fabs(pp), std::fabs(qq)) + epsilon * epsilon;
}

/// Clears `pq`, and returns the rotation for the rest of rows p and q. If none was needed, that is
/// exactly the identity.
template <class T>
PUMICE_HD Rotation<T> annihilate(T& pp, T& qq, T& pq) {
  const T off = needs_rotation(pp, qq, pq) ? pq : 0;
  const T half_gap = (qq - pp) / 2;
  // The last term keeps 0 / 0 away.
  const T divisor = std::fabs(half_gap) + std::sqrt(half_gap * half_gap + off * off) +
                    std::numeric_limits<T>::min();
  const T tangent = off / std::copysign(divisor, half_gap);
  const T secant = std::sqrt(1 + tangent * tangent);
  pp -= tangent * off;
  qq += tangent * off;
  pq = 0;
  return {tangent / secant, tangent / (1 + secant)};
}

}  // namespace pumice::detail
