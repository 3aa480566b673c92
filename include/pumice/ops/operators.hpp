#pragma once

#include <pumice/ops/elementwise.hpp>

// As in NumPy, `/` is true division, `%` has the divisor's sign, and `==` gives a tensor.
namespace pumice {

inline Tensor operator-(const Tensor& a) { return negative(a); }
inline Tensor operator~(const Tensor& a) { return invert(a); }

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Tensor operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }

// These write through the view, so `select(a, 0, 1) += 2` changes `a`.
inline Tensor operator+=(const Tensor& a, const Operand& b) { return add(a, b, a); }
inline Tensor operator-=(const Tensor& a, const Operand& b) { return subtract(a, b, a); }
inline Tensor operator*=(const Tensor& a, const Operand& b) { return multiply(a, b, a); }
inline Tensor operator/=(const Tensor& a, const Operand& b) { return divide(a, b, a); }
inline Tensor operator%=(const Tensor& a, const Operand& b) { return remainder(a, b, a); }
inline Tensor operator&=(const Tensor& a, const Operand& b) { return bitwise_and(a, b, a); }
inline Tensor operator|=(const Tensor& a, const Operand& b) { return bitwise_or(a, b, a); }
inline Tensor operator^=(const Tensor& a, const Operand& b) { return bitwise_xor(a, b, a); }

}  // namespace pumice
