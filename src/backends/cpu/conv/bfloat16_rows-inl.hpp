// Rows of bfloat16, to and from float32 sums. For Highway's AVX3 target alone, on a processor that
// also has AVX-512 BF16. Include `conv_block-inl.hpp` for every target first.

#pragma once

#include <immintrin.h>

#include <hwy/highway.h>

#include "backends/cpu/conv/conv_block-inl.hpp"
#include "core/elements.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

inline constexpr int float_lanes = 16;

HWY_INLINE __mmask16 first_lanes(int count) {
  return _bzhi_u32(UINT32_MAX, std::min(count, float_lanes));
}

HWY_INLINE void prefetch_row(const BFloat16* row, int length) {
  for (int k = 0; k < length; k += 2 * float_lanes) __builtin_prefetch(row + k);
}

// In both, `wide` has room for whole vectors.
HWY_INLINE void widen_row(const BFloat16* row, int length, float* wide) {
  for (int k = 0; k < length; k += float_lanes) {
    const __m256i some = _mm256_maskz_loadu_epi16(first_lanes(length - k), row + k);
    _mm512_storeu_si512(wide + k, _mm512_slli_epi32(_mm512_cvtepu16_epi32(some), 16));
  }
}
HWY_INLINE void narrow_row(const float* wide, int length, BFloat16* row) {
  for (int k = 0; k < length; k += float_lanes) {
    __m256i some;
    asm("vcvtneps2bf16 %1, %0" : "=v"(some) : "v"(_mm512_loadu_ps(wide + k)));
    _mm256_mask_storeu_epi16(row + k, first_lanes(length - k), some);
  }
}

/// Applies the epilogue to a block's sums, and writes its output. It overwrites the sums, and one
/// more row after them.
inline void finish_narrow_block(const ConvJob& job, std::int64_t first_row, int rows,
                                RowArray<float> sums) {
  const int channels = job.problem.out_channels;
  const RowArray<const BFloat16> residual{static_cast<const BFloat16*>(job.epilogue.residual),
                                          job.epilogue.residual_stride};
  const RowArray<BFloat16> out{static_cast<BFloat16*>(job.out), job.out_stride};
  float* addend = residual.values != nullptr ? sums[rows] : nullptr;
  for (int row = 0; row < rows; ++row) {
    const std::int64_t later = first_row + std::min(row + 8, rows - 1);
    prefetch_row(out[later], channels);
    if (addend != nullptr) prefetch_row(residual[later], channels);
    if (addend != nullptr) widen_row(residual[first_row + row], channels, addend);
    finish_row<float>(job, sums[row], addend, sums[row]);
    narrow_row(sums[row], channels, out[first_row + row]);
  }
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
