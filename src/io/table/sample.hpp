#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pumice::detail {

/// A few rows, in order, from which a table's columns get the same names and types as from all:
/// those with a column's extremes, its first fraction, or the triple least like a unit vector. A
/// column of text is empty.
std::vector<std::int64_t> deciding_rows(const std::vector<std::span<const double>>& columns);

}  // namespace pumice::detail
