// What the two contractions share. Highway includes it once for each target.

#if defined(PUMICE_CONTRACTION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PUMICE_CONTRACTION_INL
#undef PUMICE_CONTRACTION_INL
#else
#define PUMICE_CONTRACTION_INL
#endif

#include <algorithm>

#include <hwy/highway.h>

#include "core/jobs/edges.hpp"
#include "kernels/row_array.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Rows times two vectors of sums, two of one factor and one of the other must fit in the registers.
// On NEON a convolution holds 8 vectors of weights, and with 10 rows GCC spills in the inner loop.
inline constexpr int most_rows = HWY_ARCH_ARM_A64 ? 9 : HWY_MAX_BYTES >= 64 ? 10 : 6;
inline constexpr int panel_vectors = 2;
inline constexpr int cache_line = 64;

/// Writes the weighted sum of a chain's rows.
template <class Stored, class T>
void mix_chain(const EdgeChains& chains, std::int32_t entry, RowArray<const Stored> rows,
               int length, T* HWY_RESTRICT mixed) {
  std::fill_n(mixed, length, T{0});
  chains.for_each_source<T>(entry, [&](std::int64_t source, T weight) HWY_ATTR {
    const Stored* row = rows[source];
    for (int k = 0; k < length; ++k) mixed[k] += static_cast<T>(row[k]) * weight;
  });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
