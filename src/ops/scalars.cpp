// Promotion, and numbers as elements.

#include "ops/scalars.hpp"

#include <cmath>
#include <utility>

#include "core/elements.hpp"
#include "core/fail.hpp"

namespace pumice {
namespace detail {
namespace {

std::string text_of(const Scalar& value) {
  if (value.dtype() == DType::float64) return join_text(value.real());
  return value.real() < 0 ? join_text(static_cast<std::int64_t>(value.bits()))
                          : join_text(value.bits());
}

/// The dtype of `strong` once it has met a number.
DType promote_with_number(DType strong, const Scalar& number) {
  if (number.dtype() == DType::float64) return is_floating(strong) ? strong : DType::float64;
  return strong == DType::bool_ ? number.dtype() : strong;
}

}  // namespace

int side_of_range(const Scalar& value, DType dtype) {
  if (!is_integer(dtype)) return 0;
  // Both limits are zero or a power of two, so they are exact as doubles too.
  const __int128_t past_highest = __int128_t{1} << (8 * itemsize(dtype) - !is_unsigned(dtype));
  const __int128_t lowest = is_unsigned(dtype) ? 0 : -past_highest;
  const auto side = [&](auto whole) { return whole < lowest ? -1 : whole < past_highest ? 0 : 1; };
  return value.dtype() == DType::float64 ? side(std::trunc(value.real()))
                                         : side(exact_value(value));
}

std::uint64_t element_bits(std::string_view op, const Scalar& value, DType dtype) {
  if (side_of_range(value, dtype) != 0) {
    fail(ErrorKind::value, op, ": ", text_of(value), " is outside the range of ", dtype,
         "; use a wider dtype");
  }
  return visit_dtype(dtype, [&]<class T>() -> std::uint64_t {
    const bool exact = is_integer(dtype) && value.dtype() != DType::float64;
    return to_bits(exact ? convert<T>(value.bits()) : convert<T>(value.real()));
  });
}

}  // namespace detail

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (detail::kind_of(a) < detail::kind_of(b)) std::swap(a, b);
  if (b == DType::bool_) return a;
  if (is_floating(a)) {
    if (is_floating(b) && itemsize(a) == itemsize(b)) return DType::float32;
    b = detail::float_for(b);
  } else if (is_unsigned(b) && !is_unsigned(a)) {
    if (b == DType::uint64) return DType::float64;
    b = b == DType::uint8 ? DType::int16 : b == DType::uint16 ? DType::int32 : DType::int64;
  }
  return itemsize(a) >= itemsize(b) ? a : b;
}

DType result_type(const Operand& a, const Operand& b) {
  if (a.tensor() == nullptr) {
    if (b.tensor() != nullptr) return detail::promote_with_number(b.tensor()->dtype(), a.scalar());
    const DType dtype = detail::promote_with_number(a.scalar().dtype(), b.scalar());
    return dtype == DType::int64 && b.scalar().dtype() == DType::uint64 ? DType::uint64 : dtype;
  }
  if (b.tensor() == nullptr) return detail::promote_with_number(a.tensor()->dtype(), b.scalar());
  return promote_types(a.tensor()->dtype(), b.tensor()->dtype());
}

}  // namespace pumice
