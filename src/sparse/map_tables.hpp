#pragma once

#include <memory>

#include <pumice/sparse/kernel_map.hpp>

#include "core/jobs/conv.hpp"
#include "kernels/geometry/maps.hpp"
#include "sparse/cached_tensor.hpp"

namespace pumice::detail {

inline MapTable map_table(const Tensor& table) {
  return {table.data<std::int32_t>(), table.shape()[1]};
}

/// int32 [taps, rows], all -1.
Tensor blank_table(const Stream& stream, int taps, std::int64_t rows);

/// A map's table, and the forms derived from it on demand, for the map and for its inverse.
class MapTables {
 public:
  MapTables(const Stream& stream, const GridWindow& geometry, const Tensor& table);

  static sparse::KernelMap make(sparse::Coordinates inputs, sparse::Coordinates outputs,
                                std::shared_ptr<MapTables> tables) {
    return {std::move(inputs), std::move(outputs), std::move(tables), false};
  }

  static const Tensor& table(const Stream& stream, const sparse::KernelMap& map);
  static SortedTiles sorted_tiles(const Stream& stream, const sparse::KernelMap& map);

  const GridWindow window;

 private:
  struct Direction {
    CachedTensor table;
    CachedTensor tiles;
  };

  static Direction& direction(const sparse::KernelMap& map) {
    return map.swapped_ ? map.tables_->swapped_ : map.tables_->built_;
  }

  Direction built_;
  Direction swapped_;
};

}  // namespace pumice::detail
