#include "backends/cpu/tensor/shortcuts.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <pumice/ops/elementwise.hpp>

#include "backends/cpu/vector_loops.hpp"
#include "core/elements.hpp"

namespace pumice::detail::cpu_target {
namespace {

const ShortcutState& state_of(const void* context) {
  return *static_cast<const ShortcutState*>(context);
}

template <class T, class Function>
void map_first_input(char* const* data, std::int64_t count, const Function& function) {
  auto* target = reinterpret_cast<T*>(data[0]);
  const auto* a = reinterpret_cast<const T*>(data[1]);
  PUMICE_INDEPENDENT
  for (std::int64_t i = 0; i < count; ++i) target[i] = static_cast<T>(function(a[i]));
}

template <class T, auto function>
void map_loop(char* const* data, std::int64_t count, const void* /*context*/) {
  map_first_input<T>(data, count, function);
}

/// While the quotient is small its floor is right or one too high, and one fused operation gives
/// the remainder, rounded once. A piece with any other quotient goes to the formula.
template <class T, bool gives_remainder>
void divide_floats(char* const* data, std::int64_t count, const void* context) {
  constexpr std::int64_t piece = 256;
  constexpr T limit = sizeof(T) == 4 ? 0x1p20 : 0x1p49;
  for (std::int64_t done = 0; done < count; done += piece) {
    const std::int64_t size = std::min(piece, count - done);
    char* const rest[] = {data[0] + done * sizeof(T), data[1] + done * sizeof(T),
                          data[2] + done * sizeof(T)};
    const auto* a = reinterpret_cast<const T*>(rest[1]);
    const auto* b = reinterpret_cast<const T*>(rest[2]);
    T results[piece];
    Word<sizeof(T)> unfit = 0;
    for (std::int64_t i = 0; i < size; ++i) {
      const T whole = std::floor(a[i] / b[i]);
      const T left = std::fma(-whole, b[i], a[i]);
      unfit |= std::fabs(whole) < limit ? 0 : 1;
      unfit |= std::isnan(left) ? 1 : 0;
      const bool too_high = left * std::copysign(T{1}, b[i]) < 0;
      results[i] = gives_remainder ? std::copysign(too_high ? left + b[i] : left, b[i])
                                   : (too_high ? whole - 1 : whole);
    }
    if (unfit != 0) {
      state_of(context).formula(rest, size, nullptr);
    } else {
      std::memcpy(rest[0], results, size * sizeof(T));
    }
  }
}

/// The divisor is positive.
template <class T, bool gives_remainder>
void divide_by_constant(char* const* data, std::int64_t count, const void* context) {
  const Divisor divisor = state_of(context).divisor;
  const auto finish = [b = static_cast<Word<sizeof(T)>>(divisor.value())](T a, T quotient) {
    using Wrapping = Word<std::max<int>(sizeof(T), 4)>;
    return gives_remainder ? static_cast<T>(a - static_cast<Wrapping>(quotient) * b) : quotient;
  };
  if constexpr (sizeof(T) == 8) {
    map_first_input<T>(data, count, [&](T a) {
      const T sign = a >> 63;
      return finish(a, divisor.quotient(a ^ sign) ^ sign);
    });
  } else {
    // The added half keeps the exact quotient further from a whole number than rounding reaches.
    using Real = std::conditional_t<sizeof(T) == 4, double, float>;
    const Real inverse = 1 / static_cast<Real>(divisor.value());
    map_first_input<T>(data, count, [&](T a) {
      const Real quotient = (static_cast<Real>(a) + Real{0.5}) * inverse;
      return finish(a, static_cast<T>(std::is_signed_v<T> ? std::floor(quotient) : quotient));
    });
  }
}

template <int places>
constexpr auto shift_right = [](std::uint8_t a) { return a >> places; };

/// Processors cannot shift each byte by a count of its own.
template <int... places>
DenseLoop byte_shift_loop(int wanted, std::integer_sequence<int, places...> /*every count*/) {
  const DenseLoop loops[] = {vectorised<map_loop<std::uint8_t, shift_right<places>>>()...};
  return loops[wanted];
}

template <class T>
std::optional<TiledLoop> for_floats(const ElementwiseJob& job, ShortcutState& state) {
  constexpr int cost = 4 * sizeof(T);
  if (job.op != Op::power) {
    if (!visit_simd([]<class S>() { return S::has_fma; })) return std::nullopt;
    return TiledLoop{job.op == Op::remainder ? vectorised<divide_floats<T, true>>()
                                             : vectorised<divide_floats<T, false>>(),
                     &state, cost};
  }
  if (job.b.tensor != nullptr) return std::nullopt;
  const T exponent = from_bits<T>(job.b.bits);
  constexpr auto cube = [](T a) { return a * a * a; };
  constexpr auto inverse = [](T a) { return 1 / a; };
  // As `pow` has it, which differs from `sqrt` at minus zero and minus infinity.
  constexpr auto root = [](T a) { return std::sqrt(a == -INFINITY ? -a : a + 0); };
  if (exponent == 3) return TiledLoop{vectorised<map_loop<T, cube>>(), nullptr, cost};
  if (exponent == -1) return TiledLoop{vectorised<map_loop<T, inverse>>(), nullptr, cost};
  if (exponent == T{0.5}) return TiledLoop{vectorised<map_loop<T, root>>(), nullptr, cost};
  return std::nullopt;
}

template <class T>
std::optional<TiledLoop> for_integers(const ElementwiseJob& job, ShortcutState& state) {
  const T b = from_bits<T>(job.b.bits);
  if (job.b.tensor != nullptr || b <= 0 || job.op == Op::power) return std::nullopt;
  if (job.op == Op::right_shift) {
    if (!std::is_same_v<T, std::uint8_t> || b >= 8) return std::nullopt;
    return TiledLoop{byte_shift_loop(static_cast<int>(b), std::make_integer_sequence<int, 8>()),
                     nullptr, 2};
  }
  state.divisor = Divisor(b);
  return TiledLoop{job.op == Op::remainder ? vectorised<divide_by_constant<T, true>>()
                                           : vectorised<divide_by_constant<T, false>>(),
                   &state, 16};
}

}  // namespace

std::optional<TiledLoop> find_shortcut(const ElementwiseJob& job, ShortcutState& state) {
  if (job.op != Op::floor_divide && job.op != Op::remainder && job.op != Op::power &&
      job.op != Op::right_shift) {
    return std::nullopt;
  }
  return visit_dtype(job.dtype, [&]<class T>() -> std::optional<TiledLoop> {
    if constexpr (std::is_floating_point_v<T>) {
      return for_floats<T>(job, state);
    } else if constexpr (is_one_of<T, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                                   std::int64_t>) {
      return for_integers<T>(job, state);
    } else {
      return std::nullopt;
    }
  });
}

}  // namespace pumice::detail::cpu_target
