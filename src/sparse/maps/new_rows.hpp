#pragma once

#include <string_view>
#include <vector>

#include "sparse/coordinate_set.hpp"

namespace pumice::detail {

struct NewRows {
  /// int32 [rows, columns], sorted.
  Tensor cells;
  /// int32 [taps, rows]. Default-made under the rule `coarse_cell`.
  Tensor table;
};

/// The distinct sites that the inputs link to. `bounds` holds them all, and `extent` is that of
/// their grid. Waits, for their number.
NewRows find_new_rows(std::string_view op, const Stream& stream, CoordinateSet& inputs,
                      const GridWindow& window, Proposer::Rule rule, const Bounds& bounds,
                      const std::vector<int>& extent);

}  // namespace pumice::detail
