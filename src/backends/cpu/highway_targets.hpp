#pragma once

// Include before any Highway header. The targets left out have the vector width and float
// instructions of one that is kept, or vectors that cannot be held in arrays.
#define HWY_DISABLED_TARGETS                                                                   \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_SVE | \
   HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_NEON_BF16 | HWY_RVV)

#include <strings.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

#include <hwy/targets.h>

namespace pumice::detail {

struct HighwayTarget {
  std::int64_t bit;
  const char* name;
  /// Into a table made by HWY_EXPORT.
  std::int64_t index;
};

/// The targets that were compiled and that this processor runs, best first.
inline const std::vector<HighwayTarget>& highway_targets() {
  static const auto* const targets = [] {
    auto* found = new std::vector<HighwayTarget>;
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::ChosenTarget choice;
      choice.Update(target);
      found->push_back(
          {target, hwy::TargetName(target), static_cast<std::int64_t>(choice.GetIndex())});
    }
    return found;
  }();
  return *targets;
}

/// The target of the plain loops: the best, unless `PUMICE_SIMD` names another, so that tests reach
/// every build. "sse2" means the baseline on any processor.
inline const HighwayTarget& loop_target() {
  static const HighwayTarget chosen = [] {
    const char* setting = std::getenv("PUMICE_SIMD");
    if (setting == nullptr) return highway_targets().front();
    for (const HighwayTarget& target : highway_targets()) {
      if (strcasecmp(setting, target.name) == 0) return target;
    }
    return strcasecmp(setting, "sse2") == 0 ? highway_targets().back() : highway_targets().front();
  }();
  return chosen;
}

}  // namespace pumice::detail
