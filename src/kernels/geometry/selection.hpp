#pragma once

#include "kernels/geometry/cell.hpp"

namespace pumice::detail {

/// Item: a flag, after a prefix sum over the flags.
struct ListFlagged {
  static constexpr int cost = 4;
  const std::int32_t* flags_so_far;
  std::int32_t* positions;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int32_t before = i > 0 ? flags_so_far[i - 1] : 0;
    if (flags_so_far[i] != before) positions[before] = static_cast<std::int32_t>(i);
  }
};

/// Item: a row-major position in a dense grid.
struct UnravelCells {
  static constexpr int cost = 60;
  const std::int32_t* positions;
  std::int32_t sizes[max_columns];
  CellArray cells;

  PUMICE_HD void operator()(std::int64_t i) const {
    std::int32_t rest = positions[i];
    for (int c = max_columns - 1; c >= 0; --c) {
      if (c >= cells.columns) continue;
      cells.values[i * cells.columns + c] = rest % sizes[c];
      rest /= sizes[c];
    }
  }
};

}  // namespace pumice::detail
