#pragma once

#include "core/formulas/formula.hpp"

namespace pumice::detail {

/// An integer is whole already.
template <class Round, class T>
PUMICE_HD T rounded_by([[maybe_unused]] Round round, T a) {
  if constexpr (std::is_integral_v<T>) {
    return a;
  } else {
    return round(a);
  }
}

PUMICE_FORMULA(T, floor, (T a), rounded_by([](auto x) { return math::floor(x); }, a), Domain::all);
PUMICE_FORMULA(T, ceil, (T a), rounded_by([](auto x) { return math::ceil(x); }, a), Domain::all);
PUMICE_FORMULA(T, trunc, (T a), rounded_by([](auto x) { return math::trunc(x); }, a), Domain::all);
PUMICE_FORMULA(T, round, (T a), rounded_by([](auto x) { return math::rint(x); }, a), Domain::all);

PUMICE_FORMULA(T, sqrt, (T a), math::sqrt(a), Domain::floats);
PUMICE_FORMULA(T, exp, (T a), math::exp(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, expm1, (T a), math::expm1(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, log, (T a), math::log(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, log2, (T a), math::log2(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, log10, (T a), math::log10(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, log1p, (T a), math::log1p(a), Domain::floats, Cost::costly);

PUMICE_FORMULA(T, sin, (T a), math::sin(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, cos, (T a), math::cos(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, tan, (T a), math::tan(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arcsin, (T a), math::asin(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arccos, (T a), math::acos(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arctan, (T a), math::atan(a), Domain::floats, Cost::costly);

PUMICE_FORMULA(T, sinh, (T a), math::sinh(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, cosh, (T a), math::cosh(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, tanh, (T a), math::tanh(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arctan2, (T a, T b), math::atan2(a, b), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arcsinh, (T a), math::asinh(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arccosh, (T a), math::acosh(a), Domain::floats, Cost::costly);
PUMICE_FORMULA(T, arctanh, (T a), math::atanh(a), Domain::floats, Cost::costly);

PUMICE_FORMULA(bool, signbit, (T a), math::signbit(a), Domain::floats);
PUMICE_FORMULA(T, copysign, (T a, T b), math::copysign(a, b), Domain::floats);

template <>
struct Formula<Op::hypot> {
  static constexpr Rule rule{"hypot", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    // CUDA's may round up, which takes the largest float to infinity.
    const T longer = math::fabs(a) > math::fabs(b) ? math::fabs(a) : math::fabs(b);
    const T shorter = math::fabs(a) > math::fabs(b) ? math::fabs(b) : math::fabs(a);
    return longer - shorter == longer ? longer : math::hypot(a, b);
  }
};

template <>
struct Formula<Op::logaddexp> {
  static constexpr Rule rule{"logaddexp", Domain::floats, Cost::costly};
  template <class T>
  PUMICE_HD static T apply(T a, T b) {
    // Equal infinities have no difference.
    const T gap = a == b ? T{0} : math::fabs(a - b);
    return (a > b ? a : b) + math::log1p(math::exp(-gap));
  }
};

}  // namespace pumice::detail
