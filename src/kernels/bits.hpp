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

}  // namespace pumice::detail
