#pragma once

#include "core/integer_math.hpp"
#include "kernels/geometry/cell.hpp"

namespace pumice::detail {

/// Item: a batch number. Finds where that batch starts in an order that lists the batches in turn.
struct FindBatchStarts {
  static constexpr int cost = 100;
  CellArray cells;
  const std::int32_t* order;
  std::uint32_t rows;
  std::int32_t* starts;

  PUMICE_HD void operator()(std::int64_t batch) const {
    std::uint32_t low = 0;
    for (std::uint32_t high = rows; low < high;) {
      const std::uint32_t middle = (low + high) / 2;
      const std::int64_t row = lesser(static_cast<std::uint32_t>(order[middle]), rows - 1);
      if (cells.values[row * cells.columns] < batch) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    starts[batch] = static_cast<std::int32_t>(low);
  }
};

}  // namespace pumice::detail
