#pragma once

#include "backends/cuda/conv/ptx.cuh"
#include "core/jobs/conv.hpp"

namespace pumice::detail::cuda_target {

template <int Rows, int Columns, int WarpRows, int WarpColumns, int RowBytes, int Stages>
struct TileShape {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int warp_rows = WarpRows;
  static constexpr int warp_columns = WarpColumns;
  static constexpr int row_bytes = RowBytes;  ///< Of input channels, in one stage.
  static constexpr int stages = Stages;
  static constexpr int threads = rows / warp_rows * (columns / warp_columns) * warp_size;
  static constexpr int stage_bytes = (rows + columns) * row_bytes;
};

/// The taps of one of a tile's groups of rows. The lanes take the groups in turn.
template <class Tile>
__device__ __forceinline__ std::uint32_t group_mask(const SortedTiles& tiles, int word,
                                                    std::int64_t first_position) {
  constexpr int groups = Tile::rows / SortedTiles::group_rows;
  if (tiles.order == nullptr) return 1;
  return __ldg(tiles.masks_of_word(word) + first_position / SortedTiles::group_rows +
               threadIdx.x % groups);
}

}  // namespace pumice::detail::cuda_target
