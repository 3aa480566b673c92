#include "sparse/map_tables.hpp"

#include <array>
#include <cstdlib>
#include <numeric>

#include "core/jobs/primitives.hpp"
#include "core/layout.hpp"
#include "kernels/geometry/job.hpp"

namespace pumice::detail {
namespace {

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
  for (int bit = 0; bit < bits; ++bit)
    key_bit[-ranked[bit].second] = static_cast<std::uint8_t>(bit);
}

void sort_into_tiles(const Stream& stream, const GridWindow& window, const MapTable& table,
                     const SortedTiles& tiles) {
  const int taps = window.taps();
  const int bits = std::min(taps, taps_per_mask);
  const std::int64_t rows = table.rows;
  const Tensor scratch =
      empty({3 + ceil_div(taps, taps_per_mask), rows}, DType::uint32, stream.device());
  auto* keys = scratch.data<std::uint32_t>();
  auto* unsorted = reinterpret_cast<std::int32_t*>(keys + 2 * rows);
  std::uint32_t* masks = keys + 3 * rows;

  MakeTapMasks make_masks{table, taps, {}, masks, keys, ~0U >> (taps_per_mask - bits), unsorted};
  assign_key_bits(window, bits, make_masks.key_bit);
  for_each_item(stream, rows, make_masks);
  submit(stream, SortPairsJob{keys, unsorted, keys + rows, tiles.order,
                              static_cast<std::int32_t>(rows), sizeof(*keys), bits});
  for_each_item(stream, tiles.padded_rows, ArrangeTiles{table, taps, masks, tiles});
}

}  // namespace

Tensor blank_table(const Stream& stream, int taps, std::int64_t rows) {
  Tensor table = empty({taps, rows}, DType::int32, stream.device());
  if (rows > 0) {
    backend_of(stream).fill_bytes(stream, table.data(), 0xff, table.size() * sizeof(std::int32_t));
  }
  return table;
}

MapTables::MapTables(const Stream& stream, const GridWindow& geometry, const Tensor& table)
    : window(geometry) {
  built_.table.set(stream, TensorAccess::read_only(table));
}

const Tensor& MapTables::table(const Stream& stream, const sparse::KernelMap& map) {
  return direction(map).table.get(stream, [&] {
    const MapTable built = map_table(map.tables_->built_.table.get(stream));
    const Tensor swapped = blank_table(stream, map.taps(), map.outputs().rows());
    for_each_item(stream, built.rows, SwapEnds{built, map.taps(), map_table(swapped)});
    return TensorAccess::read_only(swapped);
  });
}

SortedTiles MapTables::sorted_tiles(const Stream& stream, const sparse::KernelMap& map) {
  const int taps = map.taps();
  const std::int64_t padded = round_up(map.outputs().rows(), SortedTiles::row_multiple);
  const auto parts_of = [&](const Tensor& block) {
    auto* order = block.data<std::int32_t>();
    return SortedTiles{padded, order, order + padded,
                       reinterpret_cast<std::uint32_t*>(order + padded * (1 + taps))};
  };
  return parts_of(direction(map).tiles.get(stream, [&] {
    const std::int64_t masks = ceil_div(taps, taps_per_mask) * (padded / SortedTiles::group_rows);
    Tensor block = empty({padded * (1 + taps) + masks}, DType::int32, stream.device());
    sort_into_tiles(stream, map.tables_->window, map_table(table(stream, map)), parts_of(block));
    return block;
  }));
}

}  // namespace pumice::detail
