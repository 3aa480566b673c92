#pragma once

// The formula of each activation, for every kernel that applies one. Each keeps a NaN.

#include <pumice/sparse/activation.hpp>

#include "core/formulas/functions.hpp"

namespace pumice::detail {

template <class T>
PUMICE_HD T relu(T x) {
  return x < 0 ? T{0} : x;
}

template <class T>
PUMICE_HD T clip(T x, T low, T high) {
  return x < low ? low : (x > high ? high : x);
}

template <class T>
PUMICE_HD T sigmoid(T x) {
  return 1 / (1 + Formula<Op::exp>::apply(-x));
}

template <class T>
PUMICE_HD T softplus(T x) {
  return x > 20 ? x : Formula<Op::log1p>::apply(Formula<Op::exp>::apply(x));
}

/// Calls `use(f)`, where `f` is the activation as a function of one float or double. A loop inside
/// `use` thus pays for the choice once.
template <class T, class Use>
PUMICE_HD void with_activation(Activation activation, const Use& use) {
  using Kind = Activation::Kind;
  using Tanh = Formula<Op::tanh>;
  const T slope = activation.slope;
  const T low = activation.low;
  const T high = activation.high;
  switch (activation.kind) {
    case Kind::none: return use([](T x) { return x; });
    case Kind::relu: return use([](T x) { return relu(x); });
    case Kind::leaky_relu: return use([=](T x) { return x < 0 ? slope * x : x; });
    case Kind::elu:
      return use([=](T x) { return x < 0 ? slope * Formula<Op::expm1>::apply(x) : x; });
    case Kind::clip: return use([=](T x) { return clip(x, low, high); });
    case Kind::gelu:
      return use([](T x) {
        constexpr auto root_of_half = static_cast<T>(0.7071067811865476);
        return x / 2 * (1 + math::erf(root_of_half * x));
      });
    case Kind::gelu_tanh:
      return use([](T x) {
        constexpr auto root_of_8_over_pi = static_cast<T>(1.5957691216057308);
        constexpr auto cubic = static_cast<T>(0.044715);
        return x * sigmoid(root_of_8_over_pi * (x + cubic * x * x * x));
      });
    case Kind::silu: return use([](T x) { return x * sigmoid(x); });
    case Kind::mish: return use([](T x) { return x * Tanh::apply(softplus(x)); });
    case Kind::softplus: return use([](T x) { return softplus(x); });
    case Kind::sigmoid: return use([](T x) { return sigmoid(x); });
    case Kind::hard_sigmoid: return use([](T x) { return clip<T>(x + 3, 0, 6) / 6; });
    case Kind::hard_swish: return use([](T x) { return x * clip<T>(x + 3, 0, 6) / 6; });
    case Kind::tanh: return use([](T x) { return Tanh::apply(x); });
    case Kind::exp: return use([](T x) { return Formula<Op::exp>::apply(x); });
  }
}

template <class T>
PUMICE_HD T activate(Activation activation, T x) {
  with_activation<T>(activation, [&](auto function) { x = function(x); });
  return x;
}

}  // namespace pumice::detail
