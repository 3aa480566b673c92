#include "sparse/maps/sorted_tiles.hpp"

#include <array>
#include <bit>
#include <cstdlib>

#include "core/jobs/primitives.hpp"
#include "sparse/maps/joint_launch.hpp"

namespace pumice::detail {
namespace {

/// Keys of this many bits take three passes of a radix sort. The most common taps are left out.
constexpr int most_key_bits = 27;
/// Rows are sorted within blocks, so that the inputs of a block's tiles stay in a GPU's cache.
constexpr std::int64_t most_block_rows = 96 << 10;
constexpr std::int64_t most_blocks = 256;

int distance_from_centre(const GridWindow& window, int tap) {
  int distance = 0;
  for (int a = 0; a < max_grid_dims; ++a) {
    const int size = window.axis[window.first_axis_fastest ? a : max_grid_dims - 1 - a].size;
    distance += std::abs(2 * (tap % size) - (size - 1));
    tap /= size;
  }
  return distance;
}

/// Far taps are the rare ones, and a tile wastes the most on those, so they get the top bits.
void assign_key_bits(const GridWindow& window, int bits, std::uint8_t* key_bit) {
  std::array<std::pair<int, int>, taps_per_mask> ranked;
  for (int tap = 0; tap < bits; ++tap) ranked[tap] = {distance_from_centre(window, tap), -tap};
  std::sort(ranked.begin(), ranked.begin() + bits);
  for (int bit = 0; bit < bits; ++bit) {
    key_bit[-ranked[bit].second] = static_cast<std::uint8_t>(bit);
  }
}

/// The sizes of one table's sort and of its result.
struct TileSizes {
  explicit TileSizes(const TapTable& table)
      : padded_rows(round_up(table.rows, SortedTiles::row_multiple)),
        groups(padded_rows / SortedTiles::group_rows),
        blocks(std::min(ceil_div(table.rows, most_block_rows), most_blocks)),
        words(ceil_div(table.taps, taps_per_mask)),
        rank_bits(std::min(table.taps, taps_per_mask)) {}

  std::int64_t padded_rows;
  std::int64_t groups;
  std::int64_t blocks;
  int words;
  int rank_bits;
};

/// One sort serves all the tables, since each has blocks of its own.
struct JointSizes {
  explicit JointSizes(std::span<TapTable* const> tables) {
    std::uint32_t blocks = 0;
    for (const TapTable* table : tables) {
      const TileSizes sizes(*table);
      rows += table->rows;
      mask_words += table->rows * sizes.words;
      blocks += sizes.blocks;
      kept_bits = std::max(kept_bits, sizes.rank_bits);
    }
    block_bits = static_cast<int>(std::bit_width(blocks - 1));
    kept_bits = std::min(kept_bits, most_key_bits - std::min(block_bits, 5));
  }

  std::int64_t rows = 0;
  std::int64_t mask_words = 0;
  int block_bits = 0;
  int kept_bits = 0;
};

}  // namespace

SortedTiles tiles_in(const Tensor& block, const TapTable& table) {
  const std::int64_t padded = TileSizes(table).padded_rows;
  auto* order = block.data<std::int32_t>();
  return {padded, order, order + padded,
          reinterpret_cast<std::uint32_t*>(order + padded * (1 + table.taps))};
}

std::vector<Tensor> sort_into_tiles(const Stream& stream, std::span<TapTable* const> tables) {
  const JointSizes all(tables);
  const Tensor scratch = empty({4 * all.rows + all.mask_words}, DType::uint32, stream.device());
  auto* keys = scratch.data<std::uint32_t>();
  auto* rows = reinterpret_cast<std::int32_t*>(keys + 2 * all.rows);
  std::int32_t* sorted_rows = rows + all.rows;
  std::uint32_t* masks = keys + 4 * all.rows;

  JointLaunch<MakeTapMasks> make_masks;
  JointLaunch<MergeTapMasks> merge_masks;
  JointLaunch<ArrangeTiles> arrange;
  std::vector<Tensor> results;
  std::int64_t first_row = 0;
  std::uint32_t first_block = 0;
  for (TapTable* table : tables) {
    const TileSizes sizes(*table);
    results.push_back(empty({sizes.padded_rows * (1 + table->taps) + sizes.words * sizes.groups},
                            DType::int32, stream.device()));
    const SortedTiles tiles = tiles_in(results.back(), *table);
    const MapTable entries = map_table(table->entries(stream));
    MakeTapMasks make{.table = entries,
                      .taps = table->taps,
                      .key_bit = {},
                      .masks = masks,
                      .keys = keys + first_row,
                      .rank_bits = sizes.rank_bits,
                      .kept_bits = all.kept_bits,
                      .first_block = first_block,
                      .block_rows = static_cast<std::uint32_t>(
                          round_up(ceil_div(table->rows, sizes.blocks), SortedTiles::row_multiple)),
                      .rows = rows + first_row};
    assign_key_bits(table->window, sizes.rank_bits, make.key_bit);
    make_masks.add(table->rows, make);
    merge_masks.add(sizes.groups,
                    {table->rows, sizes.words, masks, sorted_rows + first_row, tiles});
    arrange.add(sizes.padded_rows, {entries, sizes.words, masks, sorted_rows + first_row, tiles});
    first_row += table->rows;
    first_block += sizes.blocks;
    masks += table->rows * sizes.words;
  }
  make_masks.run(stream);
  submit(stream,
         SortPairsJob{keys, rows, keys + all.rows, sorted_rows, static_cast<std::int32_t>(all.rows),
                      sizeof(*keys), all.kept_bits + all.block_bits});
  merge_masks.run(stream);
  arrange.run(stream);
  return results;
}

}  // namespace pumice::detail
