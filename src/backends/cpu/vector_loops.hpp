// Plain loops that the compiler vectorises are built for each of Highway's targets, and all builds
// give the same bits. This header has Highway include it once for each target, so a file that
// includes it must not ask Highway for that itself.

#ifndef PUMICE_VECTOR_LOOPS
#ifndef PUMICE_INDEPENDENT

// Promises that a loop's iterations are independent, which holds even if it works in place.
#ifdef __clang__
#define PUMICE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define PUMICE_INDEPENDENT _Pragma("GCC ivdep")
#endif

#include "backends/cpu/highway_targets.hpp"

namespace pumice::detail::cpu_target {
inline constexpr std::int64_t line_bytes = 64;
template <std::int64_t target>
struct Simd;
}  // namespace pumice::detail::cpu_target

#define HWY_TARGET_INCLUDE "backends/cpu/vector_loops.hpp"
#include <hwy/foreach_target.h>
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target {

template <>
struct Simd<HWY_TARGET> {
  static constexpr int vector_bytes = HWY_MAX_BYTES;
  static constexpr bool has_fma = HWY_NATIVE_FMA;

  template <auto loop, class... Arguments>
  [[gnu::flatten]] static void run(Arguments... arguments) {
    loop(arguments...);
  }

  /// Writes the cache lines from `target + begin` to `target + end` past the cache, where the
  /// processor can. `source(at)` gives the address of the line for `target + at`.
  template <class Source>
  static void stream_lines(char* target, std::int64_t begin, std::int64_t end,
                           const Source source) {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::CappedTag<std::uint8_t, line_bytes> tag;
    for (std::int64_t at = begin; at < end; at += line_bytes) {
      const auto* line = reinterpret_cast<const std::uint8_t*>(source(at));
      for (std::size_t i = 0; i < line_bytes; i += hn::Lanes(tag)) {
        hn::Stream(hn::LoadU(tag, line + i), tag, reinterpret_cast<std::uint8_t*>(target + at) + i);
      }
    }
  }

  /// A bit for each of 64 values that is negative.
  static std::uint64_t negative_bits(const std::int32_t* values) {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::CappedTag<std::int32_t, 8> tag;
    std::uint64_t bits = 0;
#pragma GCC unroll 16
    for (std::size_t i = 0; i < 64; i += hn::Lanes(tag)) {
      std::uint8_t part[8];
      hn::StoreMaskBits(tag, hn::IsNegative(hn::LoadU(tag, values + i)), part);
      bits |= std::uint64_t{part[0]} << i;
    }
    return bits;
  }
};

}  // namespace pumice::detail::cpu_target
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#define PUMICE_VECTOR_LOOPS
namespace pumice::detail::cpu_target {

/// Calls `visitor.template operator()<S>()`, where `S` is the `Simd` of the loops' target.
template <std::int64_t targets = HWY_TARGETS, class Visitor>
auto visit_simd(const Visitor& visitor) {
  constexpr std::int64_t best = targets & -targets;
  if constexpr (targets != best) {
    if (loop_target().bit != best) return visit_simd<targets - best>(visitor);
  }
  return visitor.template operator()<Simd<best>>();
}

/// The build of `loop` that suits this processor.
template <auto loop>
auto vectorised() {
  return visit_simd([]<class S>() -> decltype(loop) { return S::template run<loop>; });
}

}  // namespace pumice::detail::cpu_target
#endif
#endif
