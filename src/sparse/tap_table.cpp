#include "sparse/tap_table.hpp"

#include <array>
#include <bit>
#include <cstdlib>

#include "core/fail.hpp"
#include "core/jobs/primitives.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/cells.hpp"

namespace pumice::detail {
namespace {

/// Keys of this many bits take three passes of a radix sort. The most common taps are left out.
constexpr int most_key_bits = 27;
/// Rows are sorted within blocks, so that the inputs of a block's tiles stay in a GPU's cache.
constexpr std::int64_t most_block_rows = 96 << 10;
constexpr std::int64_t most_blocks = 256;

int distance_from_centre(const GridWindow& window, int tap) {
  int distance = 0;
  for (int a = max_grid_dims - 1; a >= 0; --a) {
    const int size = window.axis[a].size;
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

void sort_into_tiles(const Stream& stream, const GridWindow& window, const MapTable& table,
                     const SortedTiles& tiles) {
  const int taps = window.taps();
  const std::int64_t rows = table.rows;
  const int words = ceil_div(taps, taps_per_mask);
  const Tensor scratch = empty({3 + words, rows}, DType::uint32, stream.device());
  auto* keys = scratch.data<std::uint32_t>();
  auto* unsorted = reinterpret_cast<std::int32_t*>(keys + 2 * rows);
  std::uint32_t* masks = keys + 3 * rows;

  const std::int64_t blocks = std::min(ceil_div(rows, most_block_rows), most_blocks);
  const auto block_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(blocks - 1)));
  const auto block_rows =
      static_cast<std::uint32_t>(round_up(ceil_div(rows, blocks), SortedTiles::row_multiple));
  const int rank_bits = std::min(taps, taps_per_mask);
  const int kept_bits = std::min(rank_bits, most_key_bits - std::min(block_bits, 5));
  MakeTapMasks make_masks{table, taps, {}, masks, keys, rank_bits, kept_bits, block_rows, unsorted};
  assign_key_bits(window, rank_bits, make_masks.key_bit);
  for_each_item(stream, rows, make_masks);
  submit(stream,
         SortPairsJob{keys, unsorted, keys + rows, tiles.order, static_cast<std::int32_t>(rows),
                      sizeof(*keys), kept_bits + block_bits});
  for_each_item(stream, tiles.padded_rows / SortedTiles::group_rows,
                MergeTapMasks{rows, words, masks, tiles});
  for_each_item(stream, tiles.padded_rows, ArrangeTiles{table, words, masks, tiles});
}

/// Lists the pairs by tap. The block has room for the most that there can be, since their count
/// stays on the device, and its last `taps` words say where each tap's pairs end.
Tensor list_pairs(const Stream& stream, const MapTable& table, int taps) {
  if (taps * table.rows > max_rows) {
    fail(ErrorKind::value, "filter gradient: ", table.rows, " rows times ", taps,
         " taps is over the limit of ", max_rows, ", so split the cloud");
  }
  const TableSegments segments{table};
  const Tensor counts = empty({taps * segments.per_tap()}, DType::int32, stream.device());
  for_each_item(stream, counts.size(), CountPairs{segments, counts.data<std::int32_t>()});
  submit(stream, PrefixSumJob{counts.data<std::int32_t>(), counts.size()});
  Tensor block = empty({2 * table.rows * taps + taps}, DType::int32, stream.device());
  for_each_item(stream, counts.size(),
                WritePairs{segments, counts.data<std::int32_t>(), static_cast<Pair*>(block.data()),
                           block.data<std::int32_t>() + block.size() - taps});
  return block;
}

}  // namespace

TapTable::TapTable(const Stream& stream, const Tensor& entries, std::int64_t input_rows,
                   const GridWindow& shape, const Tensor& links, const Tensor& weights)
    : taps(shape.taps()),
      rows(entries.shape()[1]),
      inputs(input_rows),
      has_chains(links.size() > 0),
      window(shape) {
  entries_.set(stream, TensorAccess::read_only(entries));
  if (!has_chains) return;
  links_.set(stream, links);
  weights_.set(stream, weights);
}

EdgeChains TapTable::chains(const Stream& stream) {
  if (!has_chains) return {};
  return {static_cast<const EdgeLink*>(links_.get(stream).data()), weights_.get(stream).data()};
}

SortedTiles TapTable::sorted_tiles(const Stream& stream) {
  const std::int64_t padded = round_up(rows, SortedTiles::row_multiple);
  const auto parts_of = [&](const Tensor& block) {
    auto* order = block.data<std::int32_t>();
    return SortedTiles{padded, order, order + padded,
                       reinterpret_cast<std::uint32_t*>(order + padded * (1 + taps))};
  };
  return parts_of(tiles_.get(stream, [&] {
    const std::int64_t masks = ceil_div(taps, taps_per_mask) * (padded / SortedTiles::group_rows);
    Tensor block = empty({padded * (1 + taps) + masks}, DType::int32, stream.device());
    sort_into_tiles(stream, window, map_table(entries(stream)), parts_of(block));
    return block;
  }));
}

PairSplits TapTable::pair_splits(const Stream& stream, int count, int chunk) {
  constexpr std::int64_t words_per_split = sizeof(PairSplit) / sizeof(std::int32_t);
  const Tensor& pairs =
      pairs_.get(stream, [&] { return list_pairs(stream, map_table(entries(stream)), taps); });
  const Tensor& splits = splits_[{count, chunk}].get(stream, [&] {
    Tensor block = empty({count * words_per_split + taps + 1}, DType::int32, stream.device());
    for_each_item(stream, taps,
                  DealSplits{pairs.data<std::int32_t>() + pairs.size() - taps, taps, count, chunk,
                             static_cast<PairSplit*>(block.data()),
                             block.data<std::int32_t>() + count * words_per_split});
    return block;
  });
  return {static_cast<const Pair*>(pairs.data()),
          static_cast<const PairSplit*>(splits.data()),
          splits.data<std::int32_t>() + count * words_per_split,
          static_cast<std::int32_t>(rows),
          count,
          chunk};
}

}  // namespace pumice::detail
