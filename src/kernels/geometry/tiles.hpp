#pragma once

// The kernels that derive what a convolution kernel reads: SortedTiles and packed filters.

#include "core/jobs/conv.hpp"
#include "kernels/geometry/maps.hpp"

namespace pumice::detail {

/// Item: an output row. Rows that sort together by these keys have nearly the same taps.
struct MakeTapMasks {
  static constexpr int cost = 100;
  MapTable table;
  int taps;
  /// The key bit of each tap of a mask word.
  std::uint8_t key_bit[taps_per_mask];
  std::uint32_t* masks;  ///< [words, rows]
  std::uint32_t* keys;
  std::uint32_t key_mask;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t row) const {
    std::uint32_t key = 0;
    for (int first = 0; first < taps; first += taps_per_mask) {
      std::uint32_t mask = 0;
      for (int bit = 0; bit < lesser(taps_per_mask, taps - first); ++bit) {
        const std::uint32_t present = table.at(first + bit, row) >= 0 ? 1 : 0;
        mask |= present << bit;
        key |= present << key_bit[bit];
      }
      masks[first / taps_per_mask * table.rows + row] = mask;
    }
    // The rank in Gray code, in whose order neighbours differ least; reversed, so that the tiles
    // with the most work start first.
    for (int shift = 1; shift < taps_per_mask; shift *= 2) key ^= key >> shift;
    keys[row] = ~key & key_mask;
    rows[row] = static_cast<std::int32_t>(row);
  }
};

/// Item: a sorted position, up to the padded count. `tiles.order` holds the real rows already.
struct ArrangeTiles {
  static constexpr int cost = 100;
  MapTable table;
  int taps;
  const std::uint32_t* masks;
  SortedTiles tiles;

  PUMICE_HD void operator()(std::int64_t i) const {
    const bool is_padding = i >= table.rows;
    const std::int32_t row = is_padding ? -1 : tiles.order[i];
    if (is_padding) tiles.order[i] = -1;
    for (int word = 0; word * taps_per_mask < taps; ++word) {
      const std::uint32_t* word_masks = masks + word * table.rows;
      const std::uint32_t mask = is_padding ? 0 : word_masks[row];
      for (int bit = 0; bit < lesser(taps_per_mask, taps - word * taps_per_mask); ++bit) {
        const int tap = word * taps_per_mask + bit;
        tiles.inputs[tap * tiles.padded_rows + i] =
            (mask >> bit & 1) != 0 ? table.at(tap, row) : -1;
      }
      if (i % SortedTiles::group_rows != 0) continue;
      std::uint32_t group_mask = 0;
      for (std::int64_t member = i; member < i + SortedTiles::group_rows; ++member) {
        if (member < table.rows) group_mask |= word_masks[tiles.order[member]];
      }
      tiles.masks_of_word(word)[i / SortedTiles::group_rows] = group_mask;
    }
  }
};

/// Item: an element of the packed filter.
template <class Word>
struct PackFilter {
  static constexpr int cost = 40;
  const Word* weights;
  std::int64_t tap_stride;
  std::int64_t in_stride;
  std::int64_t out_stride;
  int in_channels;
  int out_channels;
  FilterLayout layout;
  Word* packed;

  PUMICE_HD void operator()(std::int64_t i) const {
    const int padded_in = layout.padded_in(in_channels);
    const int panel_size = padded_in * layout.panel;
    const std::int64_t panel_index = i / panel_size;
    const auto inside = static_cast<int>(i - panel_index * panel_size);
    const int panels = layout.panels(out_channels);
    const std::int64_t tap = panel_index / panels;
    const int in = inside / layout.panel;
    const std::int64_t out = (panel_index - tap * panels) * layout.panel + inside % layout.panel;
    packed[i] = in < in_channels && out < out_channels
                    ? weights[tap * tap_stride + in * in_stride + out * out_stride]
                    : Word{0};
  }
};

}  // namespace pumice::detail
