#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include <pumice/export.hpp>
#include <pumice/half.hpp>

namespace pumice {

enum class DType : std::uint8_t {
  bool_,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

namespace detail {

/// In NumPy's order of promotion.
enum class DTypeKind : std::uint8_t { boolean, unsigned_integer, signed_integer, floating };

struct DTypeTraits {
  const char* name;
  int size;
  DTypeKind kind;
};

/// The table of dtypes. It is a switch so that the compiler finds a missing row.
constexpr DTypeTraits dtype_traits(DType dtype) {
  switch (dtype) {
    case DType::bool_: return {"bool", 1, DTypeKind::boolean};
    case DType::int8: return {"int8", 1, DTypeKind::signed_integer};
    case DType::int16: return {"int16", 2, DTypeKind::signed_integer};
    case DType::int32: return {"int32", 4, DTypeKind::signed_integer};
    case DType::int64: return {"int64", 8, DTypeKind::signed_integer};
    case DType::uint8: return {"uint8", 1, DTypeKind::unsigned_integer};
    case DType::uint16: return {"uint16", 2, DTypeKind::unsigned_integer};
    case DType::uint32: return {"uint32", 4, DTypeKind::unsigned_integer};
    case DType::uint64: return {"uint64", 8, DTypeKind::unsigned_integer};
    case DType::float16: return {"float16", 2, DTypeKind::floating};
    case DType::bfloat16: return {"bfloat16", 2, DTypeKind::floating};
    case DType::float32: return {"float32", 4, DTypeKind::floating};
    case DType::float64: return {"float64", 8, DTypeKind::floating};
  }
  return {"", 0, DTypeKind::boolean};
}

/// The values of DType run from 0 to one below this.
inline constexpr int dtype_count = [] {
  int count = 0;
  while (dtype_traits(static_cast<DType>(count)).size > 0) ++count;
  return count;
}();

constexpr DTypeKind kind_of(DType dtype) { return dtype_traits(dtype).kind; }

/// Takes NumPy's names, and "fp16", "bf16", "fp32" and "fp64".
PUMICE_API DType parse_dtype(std::string_view name);

/// Throws, for a dtype that has reached code that was not written for it.
[[noreturn]] PUMICE_API void refuse_dtype(DType dtype);

}  // namespace detail

constexpr bool is_floating(DType dtype) {
  return detail::kind_of(dtype) == detail::DTypeKind::floating;
}
constexpr bool is_unsigned(DType dtype) {
  return detail::kind_of(dtype) == detail::DTypeKind::unsigned_integer;
}
constexpr bool is_integer(DType dtype) {
  return is_unsigned(dtype) || detail::kind_of(dtype) == detail::DTypeKind::signed_integer;
}

/// Bytes in one element.
constexpr int itemsize(DType dtype) { return detail::dtype_traits(dtype).size; }

/// NumPy's name, such as "float32" or "bool".
PUMICE_API std::string_view dtype_name(DType dtype);
PUMICE_API std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype whose elements are `T`.
template <class T>
constexpr DType dtype_of() {
  using Bare = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Bare, bool>) {
    return DType::bool_;
  } else if constexpr (std::is_integral_v<Bare>) {
    constexpr auto narrowest = std::is_signed_v<Bare> ? DType::int8 : DType::uint8;
    return static_cast<DType>(static_cast<int>(narrowest) + (sizeof(T) > 1) + (sizeof(T) > 2) +
                              (sizeof(T) > 4));
  } else if constexpr (std::is_same_v<Bare, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<Bare, BFloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<Bare, float>) {
    return DType::float32;
  } else {
    static_assert(std::is_same_v<Bare, double>, "no dtype has elements of this type");
    return DType::float64;
  }
}

/// Calls `visitor.template operator()<T>()`, where `T` is the element type of `dtype`:
/// `visit_dtype(dtype, [&]<class T>() { ... })`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::bool_: return visitor.template operator()<bool>();
    case DType::int8: return visitor.template operator()<std::int8_t>();
    case DType::int16: return visitor.template operator()<std::int16_t>();
    case DType::int32: return visitor.template operator()<std::int32_t>();
    case DType::int64: return visitor.template operator()<std::int64_t>();
    case DType::uint8: return visitor.template operator()<std::uint8_t>();
    case DType::uint16: return visitor.template operator()<std::uint16_t>();
    case DType::uint32: return visitor.template operator()<std::uint32_t>();
    case DType::uint64: return visitor.template operator()<std::uint64_t>();
    case DType::float16: return visitor.template operator()<Float16>();
    case DType::bfloat16: return visitor.template operator()<BFloat16>();
    case DType::float32: return visitor.template operator()<float>();
    case DType::float64: return visitor.template operator()<double>();
  }
  __builtin_unreachable();
}

}  // namespace pumice
