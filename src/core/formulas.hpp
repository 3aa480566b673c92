#pragma once

// Every element-wise op's formula, and what follows from it.

#include <type_traits>
#include <utility>

#include "core/elements.hpp"
#include "core/formulas/arithmetic.hpp"
#include "core/formulas/functions.hpp"
#include "core/formulas/logic.hpp"

namespace pumice::detail {

template <int known = 0>
constexpr int count_ops() {
  if constexpr (Formula<static_cast<Op>(known)>::rule.name == nullptr) {
    return known;
  } else {
    return count_ops<known + 1>();
  }
}

inline constexpr int op_count = count_ops();
using EveryOp = std::make_integer_sequence<int, op_count>;

template <Op op>
inline constexpr bool is_unary = requires { Formula<op>::apply(0); };

/// The op's value, for which a unary op ignores `b`.
template <Op op, class T>
PUMICE_HD auto evaluate(T a, [[maybe_unused]] T b) {
  if constexpr (is_unary<op>) {
    return Formula<op>::apply(a);
  } else {
    return Formula<op>::apply(a, b);
  }
}

template <Op op>
inline constexpr bool is_predicate = requires {
  requires std::is_same_v<decltype(Formula<op>::apply(0)), bool>;
} || requires { requires std::is_same_v<decltype(Formula<op>::apply(0, 0)), bool>; };

/// Whether the front end can ask for `op` on elements stored as `T`.
template <Op op, class T>
inline constexpr bool has_kernel = [] {
  switch (Formula<op>::rule.domain) {
    case Domain::bits:
    case Domain::integers: return std::is_integral_v<T>;
    case Domain::floats:
    case Domain::quotients: return !std::is_integral_v<T>;
    case Domain::truth_values: return std::is_same_v<T, Stored<bool>>;
    case Domain::all:
    case Domain::numbers:
    case Domain::numbers_from_bool: break;
  }
  return true;
}();

struct OpTraits : Rule {
  int inputs;
  bool gives_bool;
};

template <int... ops>
const OpTraits& traits_of(Op op, std::integer_sequence<int, ops...> /*every op*/) {
  static constexpr OpTraits table[] = {{Formula<static_cast<Op>(ops)>::rule,
                                        is_unary<static_cast<Op>(ops)> ? 1 : 2,
                                        is_predicate<static_cast<Op>(ops)>}...};
  return table[static_cast<int>(op)];
}

inline const OpTraits& traits_of(Op op) { return traits_of(op, EveryOp()); }

}  // namespace pumice::detail
