// Vector forms of what networks spend their time on between products. Highway includes it once for
// each target.

#if defined(PUMICE_ACTIVATIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PUMICE_ACTIVATIONS_INL
#undef PUMICE_ACTIVATIONS_INL
#else
#define PUMICE_ACTIVATIONS_INL
#endif

#include <algorithm>

#include <hwy/highway.h>

#include "core/formulas/activations.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;

/// From the highest term down.
template <int Count>
HWY_INLINE Floats polynomial(Floats x, const float (&terms)[Count]) {
  Floats sum = hn::Set(FloatTag(), terms[0]);
#pragma GCC unroll 16
  for (int i = 1; i < Count; ++i) sum = hn::MulAdd(sum, x, hn::Set(FloatTag(), terms[i]));
  return sum;
}

/// For `x` up to about 0, within 2e-7. Below -64 it is zero, since the products of such weights
/// would be slow subnormal numbers. The polynomial is a minimax fit from -0.5 to 0.5.
HWY_INLINE Floats power_of_two(Floats x) {
  const FloatTag tag;
  const Floats biased = hn::Set(tag, 1.5F * (1 << 23) + 127);
  const Floats rounded = hn::Add(x, biased);
  const Floats power =
      polynomial(hn::Sub(x, hn::Sub(rounded, biased)),
                 {0.00132647272F, 0.00967151281F, 0.0555073374F, 0.240222421F, 0.693146978F, 1});
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(tag, -64)),
                            hn::Mul(power, hn::BitCast(tag, exponent)));
}

/// Within 2e-8 before rounding. The polynomial is a minimax fit, up to 6, of the base-2 logarithm
/// of the normal distribution's tail.
HWY_INLINE Floats gelu(Floats x) {
  const FloatTag tag;
  const Floats distance = hn::Min(hn::Abs(x), hn::Set(tag, 6));
  const Floats tail =
      power_of_two(polynomial(distance, {2.19566558e-07F, -5.15936343e-06F, 4.83202818e-05F,
                                         -0.000200280455F, -0.000133653206F, 0.00707871842F,
                                         -0.0525126209F, -0.459202459F, -1.15110578F, -1}));
  return hn::NegMulAdd(distance, tail, hn::IfThenZeroElse(hn::Lt(x, hn::Zero(tag)), x));
}

template <class T>
void activate_row(const Activation& activation, T* row, int channels) {
  if constexpr (std::is_same_v<T, float>) {
    if (activation.kind == Activation::Kind::gelu) {
      const FloatTag tag;
      constexpr int lanes = hn::MaxLanes(tag);
      int c = 0;
#pragma GCC unroll 4
      for (; c + lanes <= channels; c += lanes) {
        hn::StoreU(gelu(hn::LoadU(tag, row + c)), tag, row + c);
      }
      if (const int rest = channels - c; rest > 0) {
        hn::StoreN(gelu(hn::LoadN(tag, row + c, rest)), tag, row + c, rest);
      }
      return;
    }
  }
  with_activation<T>(activation,
                     [&](auto function) { std::transform(row, row + channels, row, function); });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
