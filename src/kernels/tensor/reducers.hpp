#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/elements.hpp"
#include "core/formulas/arithmetic.hpp"
#include "core/jobs/reduce.hpp"

namespace pumice::detail {

/// The accumulator of a sum or a product. Integers of either sign wrap around alike.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, Computed<T>>;

/// The value that changes no other under `op`, which is add, multiply, minimum or maximum.
template <Op op, class T>
PUMICE_HD constexpr T identity() {
  if constexpr (op == Op::add || op == Op::multiply) {
    return op == Op::add ? 0 : 1;
  } else if constexpr (std::is_integral_v<T>) {
    return op == Op::minimum ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
  } else {
    return static_cast<T>(op == Op::minimum ? INFINITY : -INFINITY);
  }
}

}  // namespace pumice::detail
