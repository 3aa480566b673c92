#pragma once

#include "core/formulas/formula.hpp"

namespace pumice::detail {

template <>
struct Formula<Op::floor> {
  static constexpr Rule rule{"floor", Domain::all};
  template <class T>
  PUMICE_HD static T apply(T a) {
    if constexpr (std::is_integral_v<T>) {
      return a;
    } else {
      return math::floor(a);
    }
  }
};

template <>
struct Formula<Op::ceil> {
  static constexpr Rule rule{"ceil", Domain::all};
  template <class T>
  PUMICE_HD static T apply(T a) {
    if constexpr (std::is_integral_v<T>) {
      return a;
    } else {
      return math::ceil(a);
    }
  }
};

template <>
struct Formula<Op::trunc> {
  static constexpr Rule rule{"trunc", Domain::all};
  template <class T>
  PUMICE_HD static T apply(T a) {
    if constexpr (std::is_integral_v<T>) {
      return a;
    } else {
      return math::trunc(a);
    }
  }
};

template <>
struct Formula<Op::round> {
  static constexpr Rule rule{"round", Domain::all};
  template <class T>
  PUMICE_HD static T apply(T a) {
    if constexpr (std::is_integral_v<T>) {
      return a;
    } else {
      return math::rint(a);
    }
  }
};

template <>
struct Formula<Op::sqrt> {
  static constexpr Rule rule{"sqrt", Domain::floats};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::sqrt(a);
  }
};

template <>
struct Formula<Op::exp> {
  static constexpr Rule rule{"exp", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::exp(a);
  }
};

template <>
struct Formula<Op::expm1> {
  static constexpr Rule rule{"expm1", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::expm1(a);
  }
};

template <>
struct Formula<Op::log> {
  static constexpr Rule rule{"log", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::log(a);
  }
};

template <>
struct Formula<Op::log2> {
  static constexpr Rule rule{"log2", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::log2(a);
  }
};

template <>
struct Formula<Op::log10> {
  static constexpr Rule rule{"log10", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::log10(a);
  }
};

template <>
struct Formula<Op::log1p> {
  static constexpr Rule rule{"log1p", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::log1p(a);
  }
};

template <>
struct Formula<Op::sin> {
  static constexpr Rule rule{"sin", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::sin(a);
  }
};

template <>
struct Formula<Op::cos> {
  static constexpr Rule rule{"cos", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::cos(a);
  }
};

template <>
struct Formula<Op::tan> {
  static constexpr Rule rule{"tan", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::tan(a);
  }
};

template <>
struct Formula<Op::arcsin> {
  static constexpr Rule rule{"arcsin", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::asin(a);
  }
};

template <>
struct Formula<Op::arccos> {
  static constexpr Rule rule{"arccos", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::acos(a);
  }
};

template <>
struct Formula<Op::arctan> {
  static constexpr Rule rule{"arctan", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::atan(a);
  }
};

template <>
struct Formula<Op::sinh> {
  static constexpr Rule rule{"sinh", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::sinh(a);
  }
};

template <>
struct Formula<Op::cosh> {
  static constexpr Rule rule{"cosh", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::cosh(a);
  }
};

template <>
struct Formula<Op::tanh> {
  static constexpr Rule rule{"tanh", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a) {
    return math::tanh(a);
  }
};

template <>
struct Formula<Op::arctan2> {
  static constexpr Rule rule{"arctan2", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    return math::atan2(a, b);
  }
};

}  // namespace pumice::detail
