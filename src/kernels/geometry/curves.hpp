#pragma once

// A cell's place along a space-filling curve.

#include "kernels/geometry/bounds.hpp"

namespace pumice::detail {

/// The bits that a value needs. Device compilers lack `std::bit_width`.
PUMICE_HD inline int bits_in(std::uint64_t value) {
  int bits = 0;
  for (; value != 0; value >>= 1) ++bits;
  return bits;
}

/// Where a curve counts an axis from: 0, or the least cell if that is negative.
PUMICE_HD inline std::int64_t curve_origin(std::int64_t lowest) { return lowest < 0 ? lowest : 0; }

/// The levels of the Hilbert curve over cells up to `largest`. One more than it must fit, as in
/// Pointcept, and the curve's orientation changes with each level.
PUMICE_HD inline int curve_depth(std::int64_t largest) {
  return bits_in(static_cast<std::uint64_t>(largest + 1));
}

/// One step of `to_hilbert`: orients the bits below `level`.
PUMICE_HD inline void turn_hilbert_level(std::uint32_t (&words)[3], int level) {
  const std::uint32_t below = (1U << level) - 1;
  for (std::uint32_t& word : words) {
    const bool reflects = (word >> level & 1) != 0;
    const std::uint32_t exchanged = reflects ? 0 : (words[0] ^ word) & below;
    word ^= exchanged;
    words[0] ^= reflects ? below : exchanged;
  }
}

/// Makes each of the interleaved words' bits the parity of those up to it.
PUMICE_HD inline void decode_gray(std::uint32_t (&words)[3]) {
  words[1] ^= words[0];
  words[2] ^= words[1];
  std::uint32_t parity_above = words[2] >> 1;
  for (int shift = 1; shift < 32; shift *= 2) parity_above ^= parity_above >> shift;
  for (std::uint32_t& word : words) word ^= parity_above;
}

/// Turns a cell into the three words whose interleaved bits are its place along a Hilbert curve.
/// The method is Skilling's, from "Programming the Hilbert curve" (2004).
PUMICE_HD inline void to_hilbert(std::uint32_t (&words)[3], int depth) {
  for (int level = depth - 1; level > 0; --level) turn_hilbert_level(words, level);
  decode_gray(words);
}

/// Item: a position in the order so far. Its key is some bits of its cell's code, in which the
/// batch lies above the interleaved bits of the three axes.
struct MakeCurveKeys {
  static constexpr int cost = 300;
  CellArray cells;
  /// The cells' exact bounds. Null for a Z-order curve over cells that are not negative.
  const CellSummary* bounds;
  /// Unless null, the curve is as deep as one over cells with these bounds, less `dropped_levels`.
  const CellSummary* finer_bounds;
  int dropped_levels;
  bool is_hilbert;
  bool swaps_axes;
  /// The bits of each axis that the code has room for, after any swap.
  int bits[3];
  int first_bit;
  int key_bits;
  /// Null if the rows are still in their own order.
  const std::int32_t* order;
  std::uint32_t* keys;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t position) const {
    const auto row = order != nullptr ? order[position] : static_cast<std::int32_t>(position);
    const Cell cell = cells.load(row);
    const auto from_origin = [&](int column) {
      const std::int64_t origin = bounds != nullptr ? curve_origin(bounds->lowest(column)) : 0;
      return static_cast<std::uint32_t>(cell.column[column] - origin);
    };
    const std::uint32_t x = from_origin(1);
    const std::uint32_t y = from_origin(2);
    std::uint32_t words[3] = {swaps_axes ? y : x, swaps_axes ? x : y, from_origin(3)};
    if (is_hilbert) to_hilbert(words, depth());
    auto code = static_cast<std::uint64_t>(cell.column[0]);
    for (int level = greater(bits[0], greater(bits[1], bits[2])) - 1; level >= 0; --level) {
      for (int axis = 0; axis < 3; ++axis) {
        if (level < bits[axis]) code = code << 1 | (words[axis] >> level & 1);
      }
    }
    keys[position] = static_cast<std::uint32_t>(code >> first_bit) & ~0U >> (32 - key_bits);
    rows[position] = row;
  }

 private:
  PUMICE_HD int depth() const {
    const std::int64_t largest = largest_in(*bounds);
    if (finer_bounds == nullptr) return curve_depth(largest);
    return greater(curve_depth(largest_in(*finer_bounds)) - dropped_levels, bits_in(largest));
  }

  PUMICE_HD static std::int64_t largest_in(const CellSummary& summary) {
    std::int64_t largest = 0;
    for (int column = 1; column <= 3; ++column) {
      largest = greater(largest, summary.highest(column) - curve_origin(summary.lowest(column)));
    }
    return largest;
  }
};

}  // namespace pumice::detail
