#pragma once

#include <cstdint>
#include <string_view>

#include <pumice/ops/operand.hpp>

namespace pumice::detail {

/// The value of a bool or an integer.
inline __int128_t exact_value(const Scalar& integer) {
  if (integer.real() < 0) return static_cast<std::int64_t>(integer.bits());
  return integer.bits();
}

/// Negative if `value` is below the range of `dtype`, positive if above or NaN, and else 0. Bool
/// and floats hold anything.
int side_of_range(const Scalar& value, DType dtype);

/// The bytes of `value` as an element. Throws if `dtype` cannot hold it.
std::uint64_t element_bits(std::string_view op, const Scalar& value, DType dtype);

/// The smallest float that holds every value of `dtype`, or float64.
constexpr DType float_for(DType dtype) {
  if (is_floating(dtype)) return dtype;
  return itemsize(dtype) == 1   ? DType::float16
         : itemsize(dtype) == 2 ? DType::float32
                                : DType::float64;
}

}  // namespace pumice::detail
