#include "sparse/maps/tap_table.hpp"

#include <array>

#include "core/fail.hpp"
#include "core/jobs/primitives.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/cells.hpp"
#include "sparse/maps/sorted_tiles.hpp"

namespace pumice::detail {
namespace {

/// With more, launches no longer set the time, and the tables would leave a GPU's cache.
constexpr std::int64_t most_joint_rows = 1 << 19;
constexpr std::size_t most_joint_tables = 16;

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
  const Tensor& block =
      tiles_.get(stream, [&] { return sort_into_tiles(stream, std::array{this})[0]; });
  return tiles_in(block, *this);
}

void TapTable::sort_together(const Stream& stream, std::span<TapTable* const> tables) {
  std::vector<TapTable*> group;
  std::int64_t rows = 0;
  const auto sort_group = [&] {
    // One alone may as well wait until it is needed.
    if (group.size() > 1) {
      const std::vector<Tensor> blocks = sort_into_tiles(stream, group);
      for (std::size_t i = 0; i < group.size(); ++i) group[i]->tiles_.set(stream, blocks[i]);
    }
    group.clear();
    rows = 0;
  };
  for (TapTable* table : tables) {
    if (table->rows == 0 || table->tiles_.is_set() || std::ranges::count(group, table) > 0)
      continue;
    if (rows + table->rows > most_joint_rows || group.size() == most_joint_tables) sort_group();
    group.push_back(table);
    rows += table->rows;
  }
  sort_group();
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
