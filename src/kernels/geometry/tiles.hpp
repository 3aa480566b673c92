#pragma once

// The kernels that derive SortedTiles from a table.

#include "core/device_code.hpp"
#include "core/jobs/conv.hpp"
#include "kernels/geometry/maps.hpp"

namespace pumice::detail {

/// Item: an output row, counted from the last, since the table's end is the part still in a cache.
/// Rows that sort together by these keys have nearly the same taps.
struct MakeTapMasks {
  static constexpr int cost = 100;
  MapTable table;
  int taps;
  /// The key bit of each tap of a mask word.
  std::uint8_t key_bit[taps_per_mask];
  std::uint32_t* masks;  ///< [words, rows]
  std::uint32_t* keys;
  /// A key is its row's block, then `kept_bits` from the top of the `rank_bits` that rank its taps.
  int rank_bits;
  int kept_bits;
  std::uint32_t first_block;
  std::uint32_t block_rows;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t row = table.rows - 1 - item;
    std::uint32_t key = 0;
    for (int first = 0; first < taps; first += taps_per_mask) {
      std::uint32_t mask = 0;
      // Eight loads at once, which a GPU would otherwise wait on one by one.
      PUMICE_UNROLL
      for (int start = 0; start < taps_per_mask; start += 8) {
        if (first + start >= taps) break;
        std::int32_t entries[8];
        for (int i = 0; i < 8; ++i) entries[i] = table.at(lesser(first + start + i, taps - 1), row);
        for (int i = 0; i < 8; ++i) {
          const std::uint32_t present = first + start + i < taps && entries[i] >= 0 ? 1 : 0;
          mask |= present << (start + i);
          key |= present << key_bit[start + i];
        }
      }
      masks[first / taps_per_mask * table.rows + row] = mask;
    }
    // The rank in Gray code, in whose order neighbours differ least; reversed, so that the tiles
    // with the most work start first.
    for (int shift = 1; shift < taps_per_mask; shift *= 2) key ^= key >> shift;
    const std::uint32_t rank = ~key << (taps_per_mask - rank_bits) >> (taps_per_mask - kept_bits);
    keys[row] = (first_block + static_cast<std::uint32_t>(row) / block_rows) << kept_bits | rank;
    rows[row] = static_cast<std::int32_t>(row);
  }
};

/// Item: a group of sorted positions, up to the padded count.
struct MergeTapMasks {
  static constexpr int cost = 100;
  std::int64_t rows;
  int words;
  const std::uint32_t* masks;
  const std::int32_t* sorted_rows;
  SortedTiles tiles;

  PUMICE_HD void operator()(std::int64_t group) const {
    const std::int64_t first = group * SortedTiles::group_rows;
    for (int word = 0; word < words; ++word) {
      std::uint32_t mask = 0;
      for (int member = 0; first < rows && member < SortedTiles::group_rows; ++member) {
        mask |= masks[word * rows + sorted_rows[lesser(first + member, rows - 1)]];
      }
      tiles.masks_of_word(word)[group] = mask;
    }
  }
};

/// Item: a sorted position, up to the padded count.
struct ArrangeTiles {
  static constexpr int cost = 100;
  MapTable table;
  int words;
  const std::uint32_t* masks;
  const std::int32_t* sorted_rows;
  SortedTiles tiles;

  PUMICE_HD void operator()(std::int64_t i) const {
    constexpr int groups = SortedTiles::row_multiple / SortedTiles::group_rows;
    const bool is_padding = i >= table.rows;
    const std::int32_t row = is_padding ? -1 : sorted_rows[i];
    tiles.order[i] = row;
    for (int word = 0; word < words; ++word) {
      const std::uint32_t* group_masks =
          tiles.masks_of_word(word) + i / SortedTiles::row_multiple * groups;
      std::uint32_t needed = 0;
      for (int group = 0; group < groups; ++group) needed |= group_masks[group];
      const std::uint32_t own = is_padding ? 0 : masks[word * table.rows + row];
      const int first = word * taps_per_mask;
      // Every load before any store, which a GPU would otherwise wait on one by one.
      std::int32_t entries[taps_per_mask];
      for (int bit = 0; bit < taps_per_mask; ++bit) {
        entries[bit] = (own >> bit & 1) != 0 ? table.at(first + bit, row) : -1;
      }
      for (int bit = 0; bit < taps_per_mask; ++bit) {
        if ((needed >> bit & 1) != 0)
          tiles.inputs[(first + bit) * tiles.padded_rows + i] = entries[bit];
      }
    }
  }
};

}  // namespace pumice::detail
