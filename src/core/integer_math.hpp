#pragma once

#include <type_traits>

#include <pumice/export.hpp>

namespace pumice::detail {

/// For `a >= 0` and `b > 0`.
template <class A, class B>
PUMICE_HD constexpr std::common_type_t<A, B> ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

template <class A, class B>
PUMICE_HD constexpr std::common_type_t<A, B> round_up(A value, B multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Rounds towards minus infinity, for `b > 0`.
template <class A, class B>
PUMICE_HD constexpr std::common_type_t<A, B> floor_div(A a, B b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

// std::min and std::max take references and are not device functions.
template <class T>
PUMICE_HD constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
PUMICE_HD constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

}  // namespace pumice::detail
