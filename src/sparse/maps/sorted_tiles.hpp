#pragma once

#include <span>
#include <vector>

#include "sparse/maps/tap_table.hpp"

namespace pumice::detail {

/// A block for each table, which holds its SortedTiles. No table may be empty.
std::vector<Tensor> sort_into_tiles(const Stream& stream, std::span<TapTable* const> tables);

SortedTiles tiles_in(const Tensor& block, const TapTable& table);

}  // namespace pumice::detail
