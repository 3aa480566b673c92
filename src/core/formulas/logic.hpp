#pragma once

#include <limits>

#include "core/formulas/arithmetic.hpp"

namespace pumice::detail {

PUMICE_FORMULA(T, bitwise_and, (T a, T b), (a & b), Domain::bits);
PUMICE_FORMULA(T, bitwise_or, (T a, T b), a | b, Domain::bits);
PUMICE_FORMULA(T, bitwise_xor, (T a, T b), a ^ b, Domain::bits);
PUMICE_FORMULA(T, invert, (T a), ~a, Domain::bits);

PUMICE_FORMULA(T, left_shift, (T a, T b),
               wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << b) : T{0},
               Domain::integers);
PUMICE_FORMULA(T, right_shift, (T a, T b),
               wrapping(b) < 8 * sizeof(T) ? a >> b
               : is_negative(a)            ? -1
                                           : 0,
               Domain::integers);

PUMICE_FORMULA(bool, equal, (T a, T b), a == b, Domain::all);
PUMICE_FORMULA(bool, not_equal, (T a, T b), a != b, Domain::all);
PUMICE_FORMULA(bool, less, (T a, T b), a < b, Domain::all);
PUMICE_FORMULA(bool, less_equal, (T a, T b), a <= b, Domain::all);
PUMICE_FORMULA(bool, greater, (T a, T b), a > b, Domain::all);
PUMICE_FORMULA(bool, greater_equal, (T a, T b), a >= b, Domain::all);

PUMICE_FORMULA(bool, logical_and, (T a, T b), (a != 0) & (b != 0), Domain::truth_values);
PUMICE_FORMULA(bool, logical_or, (T a, T b), (a != 0) | (b != 0), Domain::truth_values);
PUMICE_FORMULA(bool, logical_xor, (T a, T b), (a != 0) != (b != 0), Domain::truth_values);
PUMICE_FORMULA(bool, logical_not, (T a), a == 0, Domain::truth_values);

PUMICE_FORMULA(bool, isnan, (T a), is_nan(a), Domain::all);
PUMICE_FORMULA(bool, isinf, (T a),
               !std::is_integral_v<T> &&
                   Formula<Op::abs>::apply(a) == std::numeric_limits<T>::infinity(),
               Domain::all);
PUMICE_FORMULA(bool, isfinite, (T a),
               std::is_integral_v<T> ||
                   Formula<Op::abs>::apply(a) < std::numeric_limits<T>::infinity(),
               Domain::all);

}  // namespace pumice::detail
