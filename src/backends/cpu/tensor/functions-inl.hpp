// Vector forms of exp, sin and the rest, within 4 units in the last place. Each covers the usual
// inputs, and says which lanes it leaves to the scalar formula. vector_math.cpp includes this file
// once for each target, so it has no guard.
//
// Most of Highway's own functions spend time on rare inputs, and some are missing. The polynomials
// here are minimax fits, by the Remez algorithm, over the ranges that their comments give.

#include <limits>
#include <numbers>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <pumice/ops/elementwise.hpp>

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;

template <class T>
class Functions {
  using V = Vector<T>;
  using Mask = hn::Mask<Tag<T>>;
  using Limits = std::numeric_limits<T>;

 public:
  struct Result {
    V values;
    Mask valid;
  };

  /// Returns void for an op that has no vector form. A unary op ignores `y`.
  template <Op op>
  HWY_INLINE static auto apply([[maybe_unused]] V x, [[maybe_unused]] V y) {
    using namespace std::numbers;
    if constexpr (op == Op::exp) return exp(x);
    if constexpr (op == Op::expm1) return Result{with_sign(expm1(x), x), has_normal_exp(x)};
    if constexpr (op == Op::sinh || op == Op::cosh) return hyperbolic(x, op == Op::sinh);
    if constexpr (op == Op::tanh) return tanh(x);
    if constexpr (op == Op::log) return log(x, ln2, 1);
    if constexpr (op == Op::log2) return log(x, 1, log2e);
    if constexpr (op == Op::log10) return log(x, ln2 * log10e, log10e);
    if constexpr (op == Op::log1p) return log1p(x);
    if constexpr (op == Op::power) return power(x, y);
    if constexpr (op == Op::sin || op == Op::cos) return sinusoid(x, op == Op::cos);
    if constexpr (op == Op::tan) return tan(x);
    if constexpr (op == Op::arcsin) return Result{hn::Asin(tag, x), Abs(x) <= all(1)};
    if constexpr (op == Op::arccos) return Result{hn::Acos(tag, x), Abs(x) <= all(1)};
    if constexpr (op == Op::arctan) return angle<false>(x, all(1));
    if constexpr (op == Op::arctan2) return angle<true>(x, y);
  }

 private:
  static constexpr Tag<T> tag{};
  static constexpr hn::RebindToUnsigned<Tag<T>> bits_tag{};
  static constexpr bool is_float = sizeof(T) == 4;
  static constexpr int fraction_bits = Limits::digits - 1;
  /// Adding this rounds a small value to a whole number, which the sum's low bits then hold.
  static constexpr double rounder = 1.5 / Limits::epsilon();
  // What remains of ln 2, and of pi, after the nearest T.
  static constexpr double ln2_rest = is_float ? -1.90465421e-09 : 2.3190468138462996e-17;
  static constexpr double pi_rest = is_float ? -8.74227766e-08 : 1.2246467991473532e-16;
  static constexpr double pi_last = is_float ? -3.43024902e-15 : -2.9947698097183397e-33;

  HWY_INLINE static V all(double value) { return Set(tag, static_cast<T>(value)); }
  HWY_INLINE static auto bits(V x) { return BitCast(bits_tag, x); }
  HWY_INLINE static V sign_of(V x) { return And(x, all(-0.0)); }
  /// For a result that has the sign of `x` already, unless it is a zero.
  HWY_INLINE static V with_sign(V result, V x) { return Or(result, sign_of(x)); }
  /// The sign bit if `rounded`, a sum with `rounder`, is odd.
  HWY_INLINE static V parity(V rounded) {
    return BitCast(tag, hn::ShiftLeft<8 * sizeof(T) - 1>(bits(rounded)));
  }
  HWY_INLINE static Mask is_between(V x, double low, double high) {
    return And(x >= all(low), x <= all(high));
  }

  /// From the constant term up, with the coefficients for float or those for double.
  template <int floats, int doubles>
  HWY_INLINE static V polynomial(V z, const double (&for_float)[floats],
                                 const double (&for_double)[doubles]) {
    constexpr int count = is_float ? floats : doubles;
    const double* terms = is_float ? +for_float : +for_double;
    V sum = all(terms[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; --i) sum = MulAdd(sum, z, all(terms[i]));
    return sum;
  }

  /// `exp(x) = scale * (1 + even + odd)`, where `scale` is a power of two, and the other two are
  /// `cosh(r) - 1` and `sinh(r)` for an r within ln 2 / 2 of zero.
  struct Exponential {
    HWY_INLINE explicit Exponential(V x) {
      constexpr double biased = rounder + (Limits::max_exponent - 1);
      const V rounded = MulAdd(x, all(std::numbers::log2e), all(biased));
      const V n = rounded - all(biased);
      const V r = NegMulAdd(n, all(ln2_rest), NegMulAdd(n, all(std::numbers::ln2), x));
      const V z = r * r;
      scale = BitCast(tag, hn::ShiftLeft<fraction_bits>(bits(rounded)));
      even = z * polynomial(z, {0.500000008, 0.0416662664, 0.0013946276},
                            {0.5000000000000013, 0.041666666666513794, 0.001388888894740211,
                             2.480148956613934e-05, 2.7631409169736533e-07});
      odd = MulAdd(r * z,
                   polynomial(z, {0.166665428, 0.0083666124},
                              {0.16666666666666677, 0.008333333333321577, 0.00019841269886268574,
                               2.7557244059702246e-06, 2.5109091149455052e-08}),
                   r);
    }
    V scale, even, odd;
  };

  HWY_INLINE static Mask has_normal_exp(V x) { return Abs(x) <= all(is_float ? 86 : 707); }

  HWY_INLINE static Result exp(V x) {
    const auto [scale, even, odd] = Exponential(x);
    return {MulAdd(scale, even + odd, scale), has_normal_exp(x)};
  }

  HWY_INLINE static V expm1(V x) {
    const auto [scale, even, odd] = Exponential(x);
    return MulAdd(scale, even + odd, scale - all(1));
  }

  /// `1 / x`, for a power of two.
  HWY_INLINE static V inverse(V x) { return BitCast(tag, bits(all(1)) + bits(all(1)) - bits(x)); }

  HWY_INLINE static Result hyperbolic(V x, bool is_sine) {
    const auto [scale, even, odd] = Exponential(x);
    const V up = scale * all(0.5);
    const V sum = MulAdd(inverse(scale), all(0.5), up);
    const V difference = NegMulAdd(inverse(scale), all(0.5), up);
    const V first = is_sine ? difference : sum;
    const V result = MulAdd(is_sine ? sum : difference, odd, MulAdd(first, even, first));
    return {is_sine ? with_sign(result, x) : result, has_normal_exp(x)};
  }

  HWY_INLINE static Result tanh(V x) {
    const V growth = expm1(Min(Abs(x + x), all(40)));
    return {with_sign(growth / (growth + all(2)), x), Eq(x, x)};
  }

  /// A normal, positive `x` as `mantissa * scale`, where `scale` is 2 to the `exponent`, and the
  /// mantissa is within a factor of the square root of 2 from 1.
  struct Factors {
    HWY_INLINE explicit Factors(V x) {
      const auto lowest = bits(all(std::numbers::sqrt2 / 2));
      const auto shifted = bits(x) + (bits(all(1)) - lowest);
      const V field = BitCast(tag, hn::ShiftRight<fraction_bits>(shifted));
      exponent = Or(field, all(rounder)) - all(rounder + (Limits::max_exponent - 1));
      scale = And(BitCast(tag, shifted), all(Limits::infinity()));
      mantissa = BitCast(tag, AndNot(bits(all(Limits::infinity())), shifted) + lowest);
    }
    V mantissa, scale, exponent;
  };

  /// `2 * atanh(s) / s - 2`, given the square of an s within 0.172 of zero.
  HWY_INLINE static V atanh_tail(V z) {
    return z * polynomial(
                   z, {0.666666853, 0.399886948, 0.295831157},
                   {0.666666666666667, 0.3999999999989783, 0.28571428626666445, 0.22222211030119626,
                    0.1818289629587852, 0.15331495418172048, 0.146191213912873});
  }

  /// `log(1 + f)`, where `1 + f` is a mantissa.
  HWY_INLINE static V log_near_one(V f) {
    const V s = f / (f + all(2));
    return NegMulAdd(s, f - atanh_tail(s * s), f);
  }

  /// In the base in which 2 and e have these logarithms.
  HWY_INLINE static Result log(V x, double log_of_2, double log_of_e) {
    const Factors factors(x);
    V part = log_near_one(factors.mantissa - all(1));
    if (log_of_e != 1) part = part * all(log_of_e);
    return {MulAdd(factors.exponent, all(log_of_2), part),
            is_between(x, Limits::min(), Limits::max())};
  }

  HWY_INLINE static Result log1p(V x) {
    const Factors factors(x + all(1));
    const V down = inverse(factors.scale);
    const V part = log_near_one(MulAdd(x, down, down - all(1)));
    return {with_sign(MulAdd(factors.exponent, all(std::numbers::ln2), part), x),
            is_between(x, -1 + Limits::epsilon(), Limits::max() / 8)};
  }

  /// `exp(y * log(x))`, with the logarithm and the product each as a sum of two values.
  HWY_INLINE static Result power(V x, V y) {
    const auto [mantissa, scale, exponent] = Factors(x);
    const V f = mantissa - all(1);
    const V ratio = all(2) / (f + all(2));
    const V twice_s = f * ratio;
    const V s = twice_s * all(0.5);
    const V s_rest = NegMulAdd(s, f, f - twice_s) * ratio;
    const V tail = s * atanh_tail(s * s);
    const V high = MulAdd(exponent, all(std::numbers::ln2), twice_s);
    const V lost = MulSub(exponent, all(std::numbers::ln2), high) + twice_s;
    const V low = MulAdd(exponent, all(ln2_rest), lost + MulAdd(s_rest, s * s, s_rest)) + tail;
    const V product = MulAdd(y, high, y * low);
    const V product_rest = MulAdd(y, low, MulSub(y, high, product));
    const auto [values, valid] = exp(product);
    // The tail has no second value, so its error must not grow much.
    const Mask is_accurate = Abs(y * tail) <= all(0.125);
    return {MulAdd(values, product_rest, values),
            And(And(valid, is_accurate), is_between(x, Limits::min(), Limits::max()))};
  }

  HWY_INLINE static Mask is_small_angle(V x) { return Abs(x) <= all(is_float ? 1e4 : 1e8); }

  /// `x - n * pi * unit`, accurate even where nearly all of `x` cancels.
  HWY_INLINE static V reduce(V x, V n, double unit) {
    x = NegMulAdd(n, all(std::numbers::pi * unit), x);
    return NegMulAdd(n, all(pi_last * unit), NegMulAdd(n, all(pi_rest * unit), x));
  }

  /// Both come from the sine of an r within pi / 2 of zero.
  HWY_INLINE static Result sinusoid(V x, bool is_cosine) {
    const V turns = all(std::numbers::inv_pi);
    const V rounded = is_cosine ? MulAdd(Abs(x), turns, all(0.5)) + all(rounder)
                                : MulAdd(Abs(x), turns, all(rounder));
    const V n = rounded - all(rounder);
    const V r = reduce(Abs(x), is_cosine ? n - all(0.5) : n, 1);
    const V z = r * r;
    const V rest =
        polynomial(z, {-0.166666594, 0.00833306311, -0.000198093579, 2.60520859e-06},
                   {-0.16666666666666666, 0.008333333333333194, -0.0001984126984120922,
                    2.755731921113773e-06, -2.505210687284492e-08, 1.6058939708002824e-10,
                    -7.642991541777854e-13, 2.7211754835842323e-15});
    const V sign = is_cosine ? parity(rounded) : Xor(parity(rounded), sign_of(x));
    return {Xor(MulAdd(r * z, rest, r), sign), is_small_angle(x)};
  }

  /// Lambert's continued fraction, cut off and multiplied out, for an r within pi / 4 of zero.
  HWY_INLINE static Result tan(V x) {
    const V rounded = MulAdd(Abs(x), all(2 * std::numbers::inv_pi), all(rounder));
    const V r = reduce(Abs(x), rounded - all(rounder), 0.5);
    const V z = r * r;
    const V top = MulAdd(
        r * z, polynomial(z, {-1. / 9, 1. / 945}, {-7. / 51, 1. / 255, -2. / 69615, 1. / 34459425}),
        r);
    const V bottom =
        polynomial(z, {1, -4. / 9, 1. / 63}, {1, -8. / 17, 7. / 255, -4. / 9945, 1. / 765765});
    // After an odd number of quarter turns, the tangent is `-bottom / top`.
    const V odd = Xor(parity(rounded), all(1));
    const V ratio = IfNegativeThenElse(odd, bottom, top) / IfNegativeThenElse(odd, top, bottom);
    return {Xor(ratio, Xor(parity(rounded), sign_of(x))), is_small_angle(x)};
  }

  /// The angle of the point (x, y), from the arctangent of a q within 1 of zero. That would take a
  /// double many terms, so it measures from the diagonal where that keeps q within 0.5.
  template <bool x_may_be_negative>
  HWY_INLINE static Result angle(V y, V x) {
    using std::numbers::pi;
    const V small = Min(Abs(x), Abs(y));
    const V large = Max(Abs(x), Abs(y));
    const V is_steep = VecFromMask(tag, Abs(y) > Abs(x));
    const V is_diagonal = VecFromMask(tag, small + small > large);
    const V q = is_float ? small / large
                         : (small - And(is_diagonal, large)) / (large + And(is_diagonal, small));
    const V z = q * q;
    const V rest = polynomial(
        z,
        {-0.333331527, 0.199937728, -0.142110549, 0.10666001, -0.0755220234, 0.0432116778,
         -0.016367794, 0.00292065433},
        {-0.33333333333327675, 0.19999999998664889, -0.14285714176002418, 0.11111106604507506,
         -0.09090801134181674, 0.0769067200375187, -0.06650279928476925, 0.05771485965418458,
         -0.04755010560539815, 0.03204391465671354, -0.01235712199790827});
    V result = MulAdd(q * z, rest, q);
    if (!is_float) result = result + And(is_diagonal, all(pi / 4));
    result = Abs(And(is_steep, all(pi / 2)) - result);
    if (!x_may_be_negative) return {with_sign(result, y), Eq(y, y)};
    result = IfNegativeThenElse(x, all(pi) - result, result);
    return {with_sign(result, y), is_between(Abs(x) + Abs(y), Limits::min(), Limits::max())};
  }
};

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
