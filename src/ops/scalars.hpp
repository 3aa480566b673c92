#pragma once

#include <cstdint>
#include <string_view>

#include <pumice/ops/operand.hpp>

namespace pumice::detail {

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

/// The dtype of `strong` once it has met a number.
DType promote_with_number(DType strong, const Scalar& number);

}  // namespace pumice::detail
