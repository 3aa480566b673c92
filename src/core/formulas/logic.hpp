#pragma once

#include "core/formulas/formula.hpp"

namespace pumice::detail {

template <>
struct Formula<Op::bitwise_and> {
  static constexpr Rule rule{"bitwise_and", Domain::bits};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    return a & b;
  }
};

template <>
struct Formula<Op::bitwise_or> {
  static constexpr Rule rule{"bitwise_or", Domain::bits};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    return a | b;
  }
};

template <>
struct Formula<Op::bitwise_xor> {
  static constexpr Rule rule{"bitwise_xor", Domain::bits};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    return a ^ b;
  }
};

template <>
struct Formula<Op::invert> {
  static constexpr Rule rule{"invert", Domain::bits};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return static_cast<T>(~a);
  }
};

template <>
struct Formula<Op::left_shift> {
  static constexpr Rule rule{"left_shift", Domain::integers};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << b) : T{0};
  }
};

template <>
struct Formula<Op::right_shift> {
  static constexpr Rule rule{"right_shift", Domain::integers};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    return static_cast<T>(wrapping(b) < 8 * sizeof(T) ? a >> b : is_negative(a) ? -1 : 0);
  }
};

template <>
struct Formula<Op::equal> {
  static constexpr Rule rule{"equal", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return a == b;
  }
};

template <>
struct Formula<Op::not_equal> {
  static constexpr Rule rule{"not_equal", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return a != b;
  }
};

template <>
struct Formula<Op::less> {
  static constexpr Rule rule{"less", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return a < b;
  }
};

template <>
struct Formula<Op::less_equal> {
  static constexpr Rule rule{"less_equal", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return a <= b;
  }
};

template <>
struct Formula<Op::greater> {
  static constexpr Rule rule{"greater", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return a > b;
  }
};

template <>
struct Formula<Op::greater_equal> {
  static constexpr Rule rule{"greater_equal", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return a >= b;
  }
};

template <>
struct Formula<Op::logical_and> {
  static constexpr Rule rule{"logical_and", Domain::truth_values};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return (a != 0) & (b != 0);
  }
};

template <>
struct Formula<Op::logical_or> {
  static constexpr Rule rule{"logical_or", Domain::truth_values};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return (a != 0) | (b != 0);
  }
};

template <>
struct Formula<Op::logical_xor> {
  static constexpr Rule rule{"logical_xor", Domain::truth_values};
  template <class T>
  PUMICE_HD static bool apply(T a, T b) {
    return (a != 0) != (b != 0);
  }
};

template <>
struct Formula<Op::logical_not> {
  static constexpr Rule rule{"logical_not", Domain::truth_values};
  template <class T>
  PUMICE_HD static bool apply(T a) {
    return a == 0;
  }
};

template <>
struct Formula<Op::isnan> {
  static constexpr Rule rule{"isnan", Domain::all};
  template <class T>
  PUMICE_HD static bool apply(T a) {
    return is_nan(a);
  }
};

template <>
struct Formula<Op::isinf> {
  static constexpr Rule rule{"isinf", Domain::all};
  template <class T>
  PUMICE_HD static bool apply([[maybe_unused]] T a) {
    if constexpr (std::is_integral_v<T>) {
      return false;
    } else {
      return math::fabs(a) == static_cast<T>(INFINITY);
    }
  }
};

template <>
struct Formula<Op::isfinite> {
  static constexpr Rule rule{"isfinite", Domain::all};
  template <class T>
  PUMICE_HD static bool apply([[maybe_unused]] T a) {
    if constexpr (std::is_integral_v<T>) {
      return true;
    } else {
      return math::fabs(a) < static_cast<T>(INFINITY);
    }
  }
};

}  // namespace pumice::detail
