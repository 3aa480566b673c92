#pragma once

#include "core/device_code.hpp"
#include "core/elements.hpp"
#include "core/formulas/formula.hpp"

namespace pumice::detail {

PUMICE_FORMULA(T, add, (T a, T b), wrapping(a) + wrapping(b), Domain::all);
PUMICE_FORMULA(T, subtract, (T a, T b), wrapping(a) - wrapping(b), Domain::numbers);
PUMICE_FORMULA(T, multiply, (T a, T b), wrapping(a) * wrapping(b), Domain::all);
PUMICE_FORMULA(T, divide, (T a, T b), a / b, Domain::quotients);

template <class T>
struct Division {
  T quotient;
  T remainder;
};

/// C's integer division, but defined where that would trap.
template <class T>
PUMICE_HD Division<T> divide_towards_zero(T a, T b) {
  const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);
  const T divisor = negates || b == 0 ? T{1} : b;
  // CPUs have no vector instruction that divides integers.
  using Exact = std::conditional_t<PUMICE_DEVICE_PASS || sizeof(T) == 8, T,
                                   std::conditional_t<sizeof(T) == 4, double, float>>;
  const auto quotient = static_cast<T>(static_cast<Exact>(a) / static_cast<Exact>(divisor));
  const auto remainder = static_cast<T>(wrapping(a) - wrapping(quotient) * wrapping(divisor));
  return {b == 0 ? T{0} : negates ? static_cast<T>(0 - wrapping(a)) : quotient, remainder};
}

/// C's fmod, which on a CPU takes a step for each bit of the quotient.
template <class T>
PUMICE_HD T remainder_towards_zero(T a, T b) {
  if constexpr (!PUMICE_DEVICE_PASS && std::is_same_v<T, float>) {
    // While the quotient fits in a float, each step here is exact.
    const double quotient = std::trunc(double{a} / b);
    if (quotient != 0 && std::fabs(quotient) < 0x1p24) {
      return std::copysign(static_cast<float>(a - quotient * b), a);
    }
  }
  return math::fmod(a, b);
}

/// Python's divmod.
template <class T>
PUMICE_HD Division<T> divide_downwards(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    const Division<T> near = divide_towards_zero(a, b);
    const bool overshot = (near.remainder != 0) & (is_negative(near.remainder) != is_negative(b));
    return {static_cast<T>(near.quotient - (overshot ? 1 : 0)),
            static_cast<T>(near.remainder + (overshot ? b : 0))};
  } else {
    const T rest = remainder_towards_zero(a, b);
    if (b == 0) return {a / b, rest};
    const bool overshot = rest != 0 && (rest < 0) != (b < 0);
    // This is an integer, but for the division's rounding.
    const T nearly = (a - rest) / b - static_cast<T>(overshot);
    const T below = math::floor(nearly);
    const T whole = nearly - below > static_cast<T>(0.5F) ? below + 1 : below;
    return {nearly == 0 ? math::copysign(T{0}, a / b) : whole, rest == 0  ? math::copysign(T{0}, b)
                                                               : overshot ? rest + b
                                                                          : rest};
  }
}

PUMICE_FORMULA(T, floor_divide, (T a, T b), divide_downwards(a, b).quotient,
               Domain::numbers_from_bool, Cost::costly);

template <>
struct Formula<Op::trunc_divide> {
  static constexpr Rule rule{"trunc_divide", Domain::numbers_from_bool, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return divide_towards_zero(a, b).quotient;
    } else {
      return math::trunc(a / b);
    }
  }
};

PUMICE_FORMULA(T, remainder, (T a, T b), divide_downwards(a, b).remainder,
               Domain::numbers_from_bool, Cost::costly);

template <>
struct Formula<Op::power> {
  static constexpr Rule rule{"power", Domain::numbers_from_bool, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      if (is_negative(b) && a != 1 && a != static_cast<T>(-1)) return 0;
      auto product = wrapping(T{1});
      auto factor = wrapping(a);
      for (auto rest = wrapping(b); rest != 0; rest >>= 1) {
        if ((rest & 1) != 0) product *= factor;
        factor *= factor;
      }
      return static_cast<T>(product);
    } else {
      return math::pow(a, b);
    }
  }
};

/// Sets every bit of a float, which makes it a NaN. A choice here would keep reductions scalar.
template <class T>
PUMICE_HD T nan_if(bool condition, T value) {
  return from_bits<T>(to_bits(value) |
                      (Word<sizeof(T)>{0} - static_cast<Word<sizeof(T)>>(condition)));
}

PUMICE_FORMULA(T, maximum, (T a, T b), nan_if(is_nan(a), a > b ? a : b), Domain::all);
PUMICE_FORMULA(T, minimum, (T a, T b), nan_if(is_nan(a), a < b ? a : b), Domain::all);

PUMICE_FORMULA(T, negative, (T a), -wrapping(a), Domain::numbers);

template <>
struct Formula<Op::abs> {
  static constexpr Rule rule{"abs", Domain::all};
  template <class T>
  PUMICE_HD static T apply(T a) {
    if constexpr (std::is_integral_v<T>) {
      return is_negative(a) ? static_cast<T>(-wrapping(a)) : a;
    } else {
      return math::fabs(a);
    }
  }
};

PUMICE_FORMULA(T, sign, (T a),
               is_nan(a)        ? a
               : a > 0          ? T{1}
               : is_negative(a) ? static_cast<T>(-1)
                                : T{0},
               Domain::numbers);
PUMICE_FORMULA(T, square, (T a), wrapping(a) * wrapping(a), Domain::numbers_from_bool);

}  // namespace pumice::detail
