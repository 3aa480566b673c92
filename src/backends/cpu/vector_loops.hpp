#pragma once

// Plain loops that the compiler vectorises are built twice on x86: for any processor, and for AVX2.
// They are bound by memory, so wider vectors would only lengthen the build. Both give the same
// bits.

#include <cstdlib>
#include <string_view>

// Promises that a loop's iterations are independent, which holds even if it works in place.
#ifdef __clang__
#define PUMICE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define PUMICE_INDEPENDENT _Pragma("GCC ivdep")
#endif

#ifdef __x86_64__
#define PUMICE_AVX2 gnu::target("avx2,fma,f16c")
#endif

namespace pumice::detail::cpu_target {

#ifdef PUMICE_AVX2
/// `PUMICE_AVX2=off` in the environment selects the other loops, so that tests reach them.
inline bool use_avx2() {
  static const bool chosen = [] {
    const char* setting = std::getenv("PUMICE_AVX2");
    return (setting == nullptr || std::string_view(setting) != "off") &&
           __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  }();
  return chosen;
}

template <auto loop, class... Arguments>
[[PUMICE_AVX2, gnu::flatten]] void with_avx2(Arguments... arguments) {
  loop(arguments...);
}
#endif

/// The build of `loop` that suits this processor.
template <auto loop>
auto vectorised() {
  decltype(loop) chosen = loop;
#ifdef PUMICE_AVX2
  if (use_avx2()) chosen = with_avx2<loop>;
#endif
  return chosen;
}

}  // namespace pumice::detail::cpu_target
