#pragma once

#include <span>

#include <pumice/ops/operand.hpp>

// Element-wise ops broadcast their inputs and promote them to one dtype. Integers wrap around.
// `out` may be of any dtype of the result's kind or a later one (bool, unsigned, signed, float).
namespace pumice {
namespace detail {

/// Callers' binaries hold these numbers, so a new op goes last.
enum class Op : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  trunc_divide,
  remainder,
  power,
  maximum,
  minimum,
  arctan2,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  left_shift,
  right_shift,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  logical_and,
  logical_or,
  logical_xor,
  logical_not,
  isnan,
  isinf,
  isfinite,
  invert,
  negative,
  abs,
  sign,
  square,
  floor,
  ceil,
  trunc,
  round,
  sqrt,
  exp,
  expm1,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  tan,
  arcsin,
  arccos,
  arctan,
  sinh,
  cosh,
  tanh,
  arcsinh,
  arccosh,
  arctanh,
  signbit,
  hypot,
  copysign,
  logaddexp,
};

struct OpSignature {
  Op op;
  const char* name;
  int inputs;
  bool gives_bool;
};

PUMICE_API std::span<const OpSignature> elementwise_ops();
PUMICE_API Tensor apply(Op op, const Operand& a, const Operand& b, const Out& out);
PUMICE_API Tensor apply(Op op, const Operand& a, const Out& out);

}  // namespace detail

inline Tensor add(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::add, a, b, out);
}
inline Tensor subtract(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::subtract, a, b, out);
}
inline Tensor multiply(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::multiply, a, b, out);
}
/// Integers give float64.
inline Tensor divide(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::divide, a, b, out);
}
/// For integers, x / 0 is 0 and the lowest value / -1 is the lowest value.
inline Tensor floor_divide(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::floor_divide, a, b, out);
}
/// Rounds towards zero, as C does, with the same special cases as floor_divide.
inline Tensor trunc_divide(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::trunc_divide, a, b, out);
}
/// Has the sign of `b`. For integers, x % 0 is 0.
inline Tensor remainder(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::remainder, a, b, out);
}
/// An integer to a negative power is an error if `b` is a number, and else rounds towards zero.
inline Tensor power(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::power, a, b, out);
}
/// NaN wins. On bool, these are `or` and `and`.
inline Tensor maximum(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::maximum, a, b, out);
}
inline Tensor minimum(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::minimum, a, b, out);
}
inline Tensor arctan2(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::arctan2, a, b, out);
}
inline Tensor bitwise_and(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::bitwise_and, a, b, out);
}
inline Tensor bitwise_or(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::bitwise_or, a, b, out);
}
inline Tensor bitwise_xor(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::bitwise_xor, a, b, out);
}
/// A count that is negative or past the width shifts every bit out.
inline Tensor left_shift(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::left_shift, a, b, out);
}
inline Tensor right_shift(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::right_shift, a, b, out);
}
/// Comparisons and logical ops write bool, or the inputs' dtype if `out` has it.
inline Tensor equal(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::equal, a, b, out);
}
inline Tensor not_equal(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::not_equal, a, b, out);
}
inline Tensor less(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::less, a, b, out);
}
inline Tensor less_equal(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::less_equal, a, b, out);
}
inline Tensor greater(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::greater, a, b, out);
}
inline Tensor greater_equal(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::greater_equal, a, b, out);
}
inline Tensor logical_and(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::logical_and, a, b, out);
}
inline Tensor logical_or(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::logical_or, a, b, out);
}
inline Tensor logical_xor(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::logical_xor, a, b, out);
}

inline Tensor logical_not(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::logical_not, a, out);
}
inline Tensor isnan(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::isnan, a, out);
}
inline Tensor isinf(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::isinf, a, out);
}
inline Tensor isfinite(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::isfinite, a, out);
}
inline Tensor invert(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::invert, a, out);
}
inline Tensor negative(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::negative, a, out);
}
inline Tensor abs(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::abs, a, out);
}
inline Tensor sign(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::sign, a, out);
}
inline Tensor square(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::square, a, out);
}
inline Tensor floor(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::floor, a, out);
}
inline Tensor ceil(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::ceil, a, out);
}
inline Tensor trunc(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::trunc, a, out);
}
/// To the nearest integer, ties to even.
inline Tensor round(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::round, a, out);
}
/// From here on, integers give the smallest float dtype that holds them.
inline Tensor sqrt(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::sqrt, a, out);
}
inline Tensor exp(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::exp, a, out);
}
inline Tensor expm1(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::expm1, a, out);
}
inline Tensor log(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::log, a, out);
}
inline Tensor log2(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::log2, a, out);
}
inline Tensor log10(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::log10, a, out);
}
inline Tensor log1p(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::log1p, a, out);
}
inline Tensor sin(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::sin, a, out);
}
inline Tensor cos(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::cos, a, out);
}
inline Tensor tan(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::tan, a, out);
}
inline Tensor arcsin(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::arcsin, a, out);
}
inline Tensor arccos(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::arccos, a, out);
}
inline Tensor arctan(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::arctan, a, out);
}
inline Tensor sinh(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::sinh, a, out);
}
inline Tensor cosh(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::cosh, a, out);
}
inline Tensor tanh(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::tanh, a, out);
}
inline Tensor arcsinh(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::arcsinh, a, out);
}
inline Tensor arccosh(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::arccosh, a, out);
}
inline Tensor arctanh(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::arctanh, a, out);
}
inline Tensor signbit(const Tensor& a, const Out& out = {}) {
  return detail::apply(detail::Op::signbit, a, out);
}
inline Tensor hypot(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::hypot, a, b, out);
}
inline Tensor copysign(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::copysign, a, b, out);
}
/// `log(exp(a) + exp(b))`, without overflow.
inline Tensor logaddexp(const Operand& a, const Operand& b, const Out& out = {}) {
  return detail::apply(detail::Op::logaddexp, a, b, out);
}

/// `a` where `condition` is not zero, and `b` elsewhere.
PUMICE_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
PUMICE_API Tensor clip(const Tensor& a, const Operand& low, const Operand& high,
                       const Out& out = {});

/// Whether `|a - b| <= atol + rtol * |b|`. An infinity is close only to itself.
PUMICE_API Tensor isclose(const Operand& a, const Operand& b, double rtol = 1e-5,
                          double atol = 1e-8, bool equal_nan = false);
/// Waits for the stream.
PUMICE_API bool allclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
                         bool equal_nan = false);

}  // namespace pumice
