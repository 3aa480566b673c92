#pragma once

// Sorting cells and merging the equal ones.

#include "kernels/geometry/cell.hpp"

namespace pumice::detail {

/// Packs some of a cell's columns into an integer that sorts as they do.
struct KeyLayout {
  std::int32_t low[max_columns];
  /// Zero for a column that is left out.
  std::uint64_t weight[max_columns];
  /// The key of a row without a cell, above every other.
  std::uint64_t last;
};

/// Item: a position in the order so far, or a row if there is no order yet.
template <class Key>
struct MakeSortKeys {
  static constexpr int cost = 15;
  CellArray cells;
  KeyLayout layout;
  const std::int32_t* order;
  Key* keys;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int32_t row = order != nullptr ? order[i] : static_cast<std::int32_t>(i);
    const Cell cell = cells.load(row);
    Key key = 0;
    for (int c = 0; c < max_columns; ++c) {
      const std::uint32_t above_low =
          static_cast<std::uint32_t>(cell.column[c]) - static_cast<std::uint32_t>(layout.low[c]);
      key += static_cast<Key>(layout.weight[c]) * above_low;
    }
    keys[i] = cell.column[0] != no_batch ? key : static_cast<Key>(layout.last);
    rows[i] = row;
  }
};

/// Item: a sorted position. Writes 1 where a new cell starts.
struct MarkGroupStarts {
  static constexpr int cost = 20;
  CellArray cells;
  const std::int32_t* order;
  std::int32_t* marks;

  PUMICE_HD void operator()(std::int64_t i) const {
    const Cell cell = cells.load(order[i]);
    marks[i] = cell.column[0] != no_batch && (i == 0 || !cells.holds(order[i - 1], cell)) ? 1 : 0;
  }
};

/// Item: a sorted position.
struct WriteGroups {
  static constexpr int cost = 20;
  CellArray cells;
  std::int64_t rows;
  const std::int32_t* order;
  const std::int32_t* groups_so_far;
  CellArray distinct;
  std::int32_t* group_of_row;
  std::int32_t* starts;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int32_t row = order[i];
    const std::int32_t group = cells.has_cell(row) ? groups_so_far[i] - 1 : -1;
    group_of_row[row] = group;
    if (group < 0) return;
    if (i == 0 || groups_so_far[i - 1] == group) {
      distinct.store(group, cells.load(row));
      starts[group] = static_cast<std::int32_t>(i);
    }
    if (i + 1 == rows || !cells.has_cell(order[i + 1])) {
      starts[group + 1] = static_cast<std::int32_t>(i + 1);
    }
  }
};

}  // namespace pumice::detail
