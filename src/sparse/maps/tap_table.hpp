#pragma once

#include <span>
#include <utility>

#include "core/jobs/filter_gradient.hpp"
#include "core/layout.hpp"
#include "kernels/rows/taps.hpp"
#include "sparse/cached_tensor.hpp"

namespace pumice::detail {

inline MapTable map_table(const Tensor& table) {
  return {table.data<std::int32_t>(), table.shape()[1]};
}

/// int32 [taps, rows], all -1.
inline Tensor blank_table(const Stream& stream, int taps, std::int64_t rows) {
  return filled_bytes({taps, rows}, DType::int32, stream, 0xff);
}

/// What a contraction runs on: an entry for each tap and output row, and the forms that kernels
/// want, derived on demand. Any thread or stream may use it.
class TapTable {
 public:
  /// The tensors were filled on `stream`. `links` and `weights` are those of EdgeChains.
  TapTable(const Stream& stream, const Tensor& entries, std::int64_t input_rows,
           const GridWindow& shape, const Tensor& links = {}, const Tensor& weights = {});

  const Tensor& entries(const Stream& stream) { return entries_.get(stream); }
  EdgeChains chains(const Stream& stream);
  TapRows tap_rows(const Stream& stream) {
    return {map_table(entries(stream)), taps, chains(stream)};
  }
  SortedTiles sorted_tiles(const Stream& stream);
  /// Makes those of several small tables ahead of their use, in the launches that one would take.
  static void sort_together(const Stream& stream, std::span<TapTable* const> tables);
  /// `count` is at least the number of taps.
  PairSplits pair_splits(const Stream& stream, int count, int chunk);

  const int taps;
  const std::int64_t rows;
  const std::int64_t inputs;
  const bool has_chains;
  /// Its sizes tell which taps are likely to be rare.
  const GridWindow window;

 private:
  CachedTensor entries_;
  CachedTensor links_;
  CachedTensor weights_;
  CachedTensor tiles_;
  CachedTensor pairs_;
  CachedTensors<std::pair<int, int>> splits_;  ///< By count and chunk.
};

}  // namespace pumice::detail
