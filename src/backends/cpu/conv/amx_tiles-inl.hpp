// The instructions of AMX, and the rows that they read. For Highway's AVX3 target alone.

#pragma once

#include <immintrin.h>

#include <array>

#include <hwy/highway.h>

#include "backends/cpu/conv/bfloat16_rows-inl.hpp"
#include "backends/cpu/conv/contraction-inl.hpp"
#include "core/elements.hpp"
#include "core/integer_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

/// A tile has so many rows of 64 bytes: of as many sums, or twice as many factors.
inline constexpr int tile_rows = 16;
/// The side of a product of two tiles by two, and the depth of one step.
inline constexpr int tile_span = 2 * tile_rows;

/// For its lifetime, this thread has two by two tiles of sums, and two for each factor.
/// Not the compiler's intrinsics, since GCC's do not say that they touch memory.
class Tiles {
 public:
  Tiles() {
    alignas(64) std::array<std::uint8_t, 64> shapes{1};
    for (int tile = 0; tile < 8; ++tile) {
      shapes[16 + 2 * tile] = cache_line;
      shapes[48 + tile] = tile_rows;
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  ~Tiles() { asm volatile("tilerelease"); }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  static HWY_INLINE void clear_sums() {
    asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  }

  // The sums are a square with `tile_span` floats in each row.
  static HWY_INLINE void load_sums(const float* sums) {
    load<0>(sums, sums_bytes);
    load<1>(sums + tile_rows, sums_bytes);
    load<2>(sums + tile_rows * tile_span, sums_bytes);
    load<3>(sums + tile_rows * tile_span + tile_rows, sums_bytes);
  }
  template <bool HasLowerHalf = true>
  static HWY_INLINE void store_sums(float* sums) {
    store<0>(sums);
    store<1>(sums + tile_rows);
    if (!HasLowerHalf) return;
    store<2>(sums + tile_rows * tile_span);
    store<3>(sums + tile_rows * tile_span + tile_rows);
  }

  /// Adds `left @ right`. The first is [span, span], and the second [span / 2, span, 2].
  template <bool HasLowerHalf = true>
  static HWY_INLINE void add_product(const BFloat16* left, const BFloat16* right) {
    load<4>(left, cache_line);
    load<6>(right, 2 * cache_line);
    asm volatile("tdpbf16ps %tmm6, %tmm4, %tmm0");
    load<7>(right + tile_span, 2 * cache_line);
    asm volatile("tdpbf16ps %tmm7, %tmm4, %tmm1");
    if (!HasLowerHalf) return;
    load<5>(left + tile_rows * tile_span, cache_line);
    asm volatile("tdpbf16ps %tmm6, %tmm5, %tmm2; tdpbf16ps %tmm7, %tmm5, %tmm3");
  }

 private:
  static constexpr std::int64_t sums_bytes = tile_span * sizeof(float);

  template <int Tile>
  static HWY_INLINE void load(const void* rows, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(rows), "r"(stride), "i"(Tile) : "memory");
  }
  template <int Tile>
  static HWY_INLINE void store(void* rows) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(rows), "r"(sums_bytes), "i"(Tile)
                 : "memory");
  }
};

inline constexpr int tile_square = tile_span * tile_span;

/// A step's factors from a row that has `count` left, and zeros after those.
HWY_INLINE __m512i load_step(const BFloat16* values, int count) {
  return _mm512_maskz_loadu_epi16(_bzhi_u32(UINT32_MAX, std::clamp(count, 0, tile_span)), values);
}

/// A job's rows of features, as its table's entries name them.
class EntryRows {
 public:
  /// The floats that `scratch` must hold.
  static std::int64_t scratch_size(int length) { return 2 * round_up(length, tile_span); }

  EntryRows(RowArray<const BFloat16> rows, int length, EdgeChains chains, float* scratch)
      : rows_(rows), length_(length), chains_(chains), scratch_(scratch) {}

  void prefetch(std::int32_t entry) const {
    if (chains_.links == nullptr) prefetch_row(rows_[entry], length_);
  }

  /// The weighted sum of a chain is valid until the next call with the same `slot`, 0 or 1.
  HWY_INLINE const BFloat16* row(std::int32_t entry, int slot = 0) const {
    return chains_.links == nullptr ? rows_[entry] : mix(entry, slot);
  }

 private:
  HWY_NOINLINE const BFloat16* mix(std::int32_t entry, int slot) const {
    const int padded = round_up(length_, tile_span);
    auto* mixed = reinterpret_cast<BFloat16*>(scratch_ + padded) + slot * padded;
    mix_chain(chains_, entry, rows_, length_, scratch_);
    narrow_row(scratch_, length_, mixed);
    return mixed;
  }

  RowArray<const BFloat16> rows_;
  int length_;
  EdgeChains chains_;
  float* scratch_;
};

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
