#pragma once

#include <cstdint>

#include <pumice/export.hpp>

namespace pumice::detail {

/// Not `std::popcount`, which a device compiler need not have.
PUMICE_HD inline int count_bits(std::uint32_t bits) {
  bits -= bits >> 1 & 0x55555555U;
  bits = (bits & 0x33333333U) + (bits >> 2 & 0x33333333U);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0f0f0f0fU) * 0x01010101U >> 24);
}

/// Moves bit i of up to 21 to bit 3i, so that three words can interleave.
PUMICE_HD inline std::uint64_t spread_bits(std::uint64_t word) {
  word = (word | word << 32) & 0x001f00000000ffffU;
  word = (word | word << 16) & 0x001f0000ff0000ffU;
  word = (word | word << 8) & 0x100f00f00f00f00fU;
  word = (word | word << 4) & 0x10c30c30c30c30c3U;
  return (word | word << 2) & 0x1249249249249249U;
}

}  // namespace pumice::detail
