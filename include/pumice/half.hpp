#pragma once

#include <cstdint>
#include <type_traits>

#include <pumice/export.hpp>

namespace pumice {
namespace detail {

template <class To, class From>
PUMICE_HD inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return __builtin_bit_cast(To, from);
}

/// Narrows with rounding to odd, so that a second rounding to 16 bits gives the nearest value.
template <class T>
PUMICE_HD inline float to_float_for_narrowing(T value) {
  const auto rounded = static_cast<float>(value);
  if constexpr (std::is_same_v<T, double>) {
    const double back = rounded;
    if (back == value || rounded != rounded) return rounded;
    const bool overshot = value < 0 ? back < value : back > value;
    return bit_cast<float>((bit_cast<std::uint32_t>(rounded) - (overshot ? 1U : 0U)) | 1U);
  } else {
    return rounded;
  }
}

PUMICE_HD inline std::uint16_t float_to_half_bits(float value) {
#if defined(__CUDA_ARCH__)
  std::uint16_t bits = 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#elif defined(__SYCL_DEVICE_ONLY__)
  return bit_cast<std::uint16_t>(static_cast<_Float16>(value));
#else
  const auto bits = bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  // Adding 0.5 leaves a subnormal's ten bits, rounded by the hardware, at the low end.
  const std::uint32_t subnormal =
      bit_cast<std::uint32_t>(bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
  const std::uint32_t normal = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  const std::uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  const std::uint32_t finite = magnitude < 0x38800000U ? subnormal : normal;
  return static_cast<std::uint16_t>(((bits >> 16) & 0x8000U) |
                                    (magnitude >= 0x47800000U ? special : finite));
#endif
}

PUMICE_HD inline float half_bits_to_float(std::uint16_t bits) {
#if defined(__CUDA_ARCH__)
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#elif defined(__SYCL_DEVICE_ONLY__)
  return bit_cast<_Float16>(bits);
#else
  const std::uint32_t magnitude = bits & 0x7fffU;
  const auto subnormal =
      bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
  const std::uint32_t rebias = magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U;
  const std::uint32_t widened = magnitude < 0x400U ? subnormal : (magnitude << 13) + rebias;
  return bit_cast<float>(widened | ((bits & 0x8000U) << 16));
#endif
}

PUMICE_HD inline std::uint16_t float_to_bfloat16_bits(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint16_t bits = 0;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const auto bits = bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  const std::uint32_t rounded = is_nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1U);
  return static_cast<std::uint16_t>(rounded >> 16);
#endif
}

}  // namespace detail

/// An IEEE binary16 value. Arithmetic goes through float; narrowing rounds to nearest, ties to
/// even.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  template <class T>
  PUMICE_HD explicit Float16(T value)
      : bits(detail::float_to_half_bits(detail::to_float_for_narrowing(value))) {}
  PUMICE_HD operator float() const { return detail::half_bits_to_float(bits); }
};

/// The upper half of a float, with the same conversions as Float16.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  template <class T>
  PUMICE_HD explicit BFloat16(T value)
      : bits(detail::float_to_bfloat16_bits(detail::to_float_for_narrowing(value))) {}
  PUMICE_HD operator float() const {
    return detail::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
  }
};

}  // namespace pumice
