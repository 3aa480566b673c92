#pragma once

#include <pumice/kernel/atomic.hpp>

#include "core/device_code.hpp"
#include "core/integer_math.hpp"
#include "kernels/geometry/cell.hpp"

namespace pumice::detail {

/// What the host reads back about new cells. All zeros is the state before any cell.
struct CellSummary {
  /// Each column's least and greatest value, in forms that grow as the range widens.
  std::uint32_t low[max_columns];
  std::uint32_t high[max_columns];
  /// One more than the last row that cannot be a cell, or 0.
  std::uint32_t bad_row;
  std::uint32_t repeats;

  PUMICE_HD static std::uint32_t high_form(std::int32_t value) {
    return static_cast<std::uint32_t>(value) ^ 0x80000000U;
  }
  PUMICE_HD std::int32_t lowest(int c) const {
    return static_cast<std::int32_t>(~low[c] ^ 0x80000000U);
  }
  PUMICE_HD std::int32_t highest(int c) const {
    return static_cast<std::int32_t>(high[c] ^ 0x80000000U);
  }

  PUMICE_HD static void raise(std::uint32_t& field, std::uint32_t value) {
    if (value > kernel::atomic_load(&field)) kernel::atomic_max(&field, value);
  }
  PUMICE_HD void reject(std::int64_t row) { raise(bad_row, static_cast<std::uint32_t>(row) + 1); }
};

/// Item: `rows_per_item` rows, spread over the array, so that few items raise a bound.
struct FindBounds {
  static constexpr int rows_per_item = 16;
  static constexpr int cost = 20 * rows_per_item;
  CellArray cells;
  std::int64_t rows;
  CellSummary* summary;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t items = ceil_div(rows, rows_per_item);
    CellSummary seen{};
    for (int step = 0; step < rows_per_item; ++step) {
      const Cell cell = cells.load(lesser(item + step * items, rows - 1));
      for (int c = 0; c < max_columns; ++c) {
        const std::uint32_t form = CellSummary::high_form(cell.column[c]);
        const bool counts = cell.column[0] != no_batch;
        seen.low[c] = greater(seen.low[c], counts ? ~form : 0);
        seen.high[c] = greater(seen.high[c], counts ? form : 0);
      }
    }
    // Requests to one cache line queue up, so a whole warp makes just one.
    if (const int lane = PUMICE_TARGET::lane_in_full_warp(); lane >= 0) {
      std::uint32_t own = 0;
      for (int i = 0; i < 2 * max_columns; ++i) {
        const std::uint32_t form = i < max_columns ? seen.low[i] : seen.high[i - max_columns];
        const std::uint32_t most = PUMICE_TARGET::max_in_full_warp(form);
        own = lane == i ? most : own;
      }
      std::uint32_t* bound =
          lane < max_columns ? summary->low + lane : summary->high + lane % max_columns;
      if (own != 0) kernel::atomic_max(bound, own);
      return;
    }
    // Every load before any atomic, which a GPU would otherwise wait on one by one.
    for (int c = 0; c < max_columns; ++c) {
      if (seen.low[c] <= kernel::atomic_load(summary->low + c)) seen.low[c] = 0;
      if (seen.high[c] <= kernel::atomic_load(summary->high + c)) seen.high[c] = 0;
    }
    for (int c = 0; c < max_columns; ++c) {
      if (seen.low[c] != 0) kernel::atomic_max(summary->low + c, seen.low[c]);
      if (seen.high[c] != 0) kernel::atomic_max(summary->high + c, seen.high[c]);
    }
  }
};

/// Item: a row of the caller's indices.
template <class Index>
struct ImportCells {
  static constexpr int cost = 10;
  const Index* indices;
  CellArray cells;
  CellSummary* summary;

  PUMICE_HD void operator()(std::int64_t row) const {
    const Index* given = indices + row * cells.columns;
    Cell cell{};
    bool fits = given[0] >= 0;
    for (int c = 0; c < max_columns; ++c) {
      if (c >= cells.columns) continue;
      cell.column[c] = static_cast<std::int32_t>(given[c]);
      fits &= cell.column[c] == given[c];
    }
    cells.store(row, cell);
    if (!fits) summary->reject(row);
  }
};

}  // namespace pumice::detail
