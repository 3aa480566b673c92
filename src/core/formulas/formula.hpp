#pragma once

// An element-wise op is a specialisation of Formula, from which the front end, every back end's
// kernels and the Python function are made. It has a `rule`, and an `apply` of one or two values of
// an integer type, float or double. If `apply` returns bool, so does the op.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <pumice/ops/elementwise.hpp>

#ifdef __SYCL_DEVICE_ONLY__
#include <sycl/sycl.hpp>
#endif

namespace pumice::detail {

#ifdef __SYCL_DEVICE_ONLY__
namespace math = sycl;
#else
namespace math = std;
#endif

/// The dtypes that an op takes, and what becomes of the others.
enum class Domain : std::uint8_t {
  all,
  numbers,            ///< Bool is an error.
  numbers_from_bool,  ///< Bool becomes int8.
  bits,               ///< Bool and integers; a float is an error.
  integers,           ///< Bool becomes int8; a float is an error.
  floats,             ///< Anything else becomes the smallest float that holds it.
  quotients,          ///< Anything but a float becomes float64.
  truth_values,       ///< Everything becomes bool.
};

/// A costly op gets threads sooner, and on devices stays out of the cheap ops' lean kernels.
enum class Cost : std::uint8_t { cheap, costly };

struct Rule {
  const char* name;
  Domain domain;
  Cost cost = Cost::cheap;
};

template <Op op>
struct Formula {
  static constexpr Rule rule{nullptr, Domain::all};
};

/// Defines a Formula whose `apply` is one expression. `Result` is T or bool, and the last arguments
/// are the rule's domain and cost.
#define PUMICE_FORMULA(Result, op, parameters, expression, ...) \
  template <>                                                   \
  struct Formula<Op::op> {                                      \
    static constexpr Rule rule{#op, __VA_ARGS__};               \
    template <class T>                                          \
    PUMICE_HD static Result apply parameters {                  \
      return static_cast<Result>(expression);                   \
    }                                                           \
  }

/// An integer in a type whose overflow wraps around; a float as it is.
template <class T>
PUMICE_HD auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>(value);
  } else {
    return value;
  }
}

template <class T>
PUMICE_HD bool is_nan([[maybe_unused]] T value) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return value != value;  // NOLINT(misc-redundant-expression)
  }
}

template <class T>
PUMICE_HD bool is_negative([[maybe_unused]] T value) {
  if constexpr (std::is_unsigned_v<T>) {
    return false;
  } else {
    return value < 0;
  }
}

}  // namespace pumice::detail
