#pragma once

// Element types, and casts between them that give the same result on every device.

#include <cstdint>
#include <limits>
#include <type_traits>

#include <pumice/dtype.hpp>
#include <pumice/error.hpp>

namespace pumice::detail {

template <class T, class... Types>
inline constexpr bool is_one_of = (std::is_same_v<T, Types> || ...);

template <class T>
inline constexpr bool is_half = is_one_of<T, Float16, BFloat16>;

/// The type that arithmetic on `T` is done in.
template <class T>
using Computed = std::conditional_t<is_half<T>, float, T>;

/// The unsigned integer of a size, for code that only moves elements.
template <int Bytes>
using Word = std::conditional_t<
    Bytes == 1, std::uint8_t,
    std::conditional_t<Bytes == 2, std::uint16_t,
                       std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>>;

template <class Visitor>
decltype(auto) visit_word(int bytes, const Visitor& visitor) {
  switch (bytes) {  // NOLINT(bugprone-switch-missing-default-case): any other size throws.
    case 1: return visitor.template operator()<Word<1>>();
    case 2: return visitor.template operator()<Word<2>>();
    case 4: return visitor.template operator()<Word<4>>();
    case 8: return visitor.template operator()<Word<8>>();
  }
  throw Error(ErrorKind::type, "got elements of an unknown size; expected 1, 2, 4 or 8 bytes");
}

/// Like visit_dtype, for code that is written for the listed types alone. Any other dtype throws.
template <class T, class... Others, class Visitor>
decltype(auto) visit_one_of(DType dtype, const Visitor& visitor) {
  if constexpr (sizeof...(Others) > 0) {
    if (dtype != dtype_of<T>()) return visit_one_of<Others...>(dtype, visitor);
  }
  if (dtype != dtype_of<T>()) refuse_dtype(dtype);
  return visitor.template operator()<T>();
}

template <class Visitor>
decltype(auto) visit_float(DType dtype, const Visitor& visitor) {
  return visit_one_of<Float16, BFloat16, float, double>(dtype, visitor);
}

/// `dtype_of<T>()` as kernels can use it.
template <class T>
inline constexpr DType dtype_constant = dtype_of<T>();

/// A dtype that a kernel chooses among. The host checks it, since a kernel cannot throw.
template <class... Types>
class OneOf {
 public:
  OneOf() = default;
  OneOf(DType dtype) : dtype_(dtype) {
    if (((dtype != dtype_of<Types>()) && ...)) refuse_dtype(dtype);
  }

  /// Calls `use` with `values` as a pointer to this dtype's elements.
  template <class Use>
  PUMICE_HD auto with_typed(const void* values, const Use& use) const {
    return choose<Types...>(const_cast<void*>(values), use);
  }

 private:
  template <class T, class... Others, class Use>
  PUMICE_HD auto choose(void* values, const Use& use) const {
    if constexpr (sizeof...(Others) > 0) {
      if (dtype_ != dtype_constant<T>) return choose<Others...>(values, use);
    }
    return use(static_cast<T*>(values));
  }

  DType dtype_;
};

/// The floats that `Sum` holds exactly.
template <class Sum>
using FloatUpTo = OneOf<Float16, BFloat16, float, Sum>;

/// Kernels hold a bool as a byte of 0 or 1, which compilers vectorise and which halves their work.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class Visitor>
decltype(auto) visit_stored(DType dtype, const Visitor& visitor) {
  return visit_dtype(dtype, [&]<class T>() { return visitor.template operator()<Stored<T>>(); });
}

/// As `static_cast`, except that a float saturates an integer, and NaN gives 0.
template <class To, class From>
PUMICE_HD Stored<To> convert(From given) {
  const Computed<From> value = given;
  if constexpr (std::is_same_v<To, bool>) {
    return value != 0 ? 1 : 0;
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    constexpr To lowest = std::numeric_limits<To>::lowest();
    constexpr To highest = std::numeric_limits<To>::max();
    // Both bounds are zero or a power of two, so they are exact.
    constexpr auto low = static_cast<Computed<From>>(lowest);
    constexpr auto past_high = static_cast<Computed<From>>((highest >> 1) + 1) * 2;
    const bool inside = (value > low) & (value < past_high);
    const auto truncated = static_cast<To>(inside ? value : 0);
    return value >= past_high ? highest : value <= low ? lowest : truncated;
  } else {
    return static_cast<To>(value);
  }
}

/// A scalar's bytes as an element, zero-extended.
template <class T>
PUMICE_HD T from_bits(std::uint64_t bits) {
  return bit_cast<T>(static_cast<Word<sizeof(T)>>(bits));
}

template <class T>
PUMICE_HD Word<sizeof(T)> to_bits(T value) {
  return bit_cast<Word<sizeof(T)>>(value);
}

}  // namespace pumice::detail
