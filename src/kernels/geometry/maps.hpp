#pragma once

// Lookup, and the kernels that fill a map's table.

#include <pumice/kernel/walk.hpp>

#include "core/device_code.hpp"
#include "core/integer_math.hpp"
#include "kernels/geometry/cell.hpp"
#include "kernels/row_table.hpp"

namespace pumice::detail {

struct CellLookup {
  CellArray cells;
  RowTable table;

  PUMICE_HD std::int32_t find(const Cell& cell) const {
    return table.find(cell.hash(), [&](std::int32_t row) { return cells.holds(row, cell); });
  }
};

/// int32 [taps, rows].
struct MapTable {
  std::int32_t* entries;
  std::int64_t rows;

  PUMICE_HD std::int32_t& at(int tap, std::int64_t row) const { return entries[tap * rows + row]; }

  /// The lowest offer wins over the others, and over -1.
  PUMICE_HD void offer(int tap, std::int64_t row, std::int64_t source) const {
    kernel::atomic_min(reinterpret_cast<std::uint32_t*>(&at(tap, row)),
                       static_cast<std::uint32_t>(source));
  }
};

/// Item: a row.
struct InsertCells {
  static constexpr int cost = 40;
  CellLookup lookup;
  /// Unless null, set to 1 if a cell repeats.
  std::uint32_t* repeats;

  PUMICE_HD void operator()(std::int64_t row) const {
    const Cell cell = lookup.cells.load(row);
    const auto matches = [&](std::int32_t other) { return lookup.cells.holds(other, cell); };
    const bool is_new = lookup.table.insert(cell.hash(), static_cast<std::int32_t>(row), matches);
    if (!is_new && repeats != nullptr) kernel::atomic_max(repeats, 1U);
  }
};

/// Item: a query.
struct FindCells {
  static constexpr int cost = 30;
  CellLookup lookup;
  CellArray queries;
  std::int32_t* rows;

  PUMICE_HD void operator()(std::int64_t i) const { rows[i] = lookup.find(queries.load(i)); }
};

/// Item: a line of taps of a coarse row. A run of rows takes all of its lines before the next run
/// does, so that what they share is still in a cache.
struct LookUpTaps {
  static constexpr int run_bits = 8;
  static constexpr int run_rows = 1 << run_bits;
  static constexpr int cost = 80;
  CellLookup fine;
  CellArray coarse;
  GridWindow window;
  MapTable table;
  /// In a submanifold map, the tap by which each row reads itself. Otherwise -1.
  int centre = -1;
  /// In a symmetric window over distinct cells, finding a neighbour also shows that this row is the
  /// neighbour's opposite tap, which halves the lookups. Taps past the centre must start as -1.
  bool mirror = false;
  Divisor lines{ceil_div(mirror ? centre + 1 : window.taps(), window.taps_per_line())};
  Divisor lines_per_plane{window.axis[1].size};

  std::int64_t items() const { return round_up(table.rows, run_rows) * lines.value(); }

  PUMICE_HD void operator()(std::int64_t item) const {
    std::int64_t run = item >> run_bits;
    const auto line = static_cast<int>(lines.peel(run));
    const std::int64_t wide_row = run << run_bits | (item & (run_rows - 1));
    if (wide_row >= table.rows) return;
    const auto row = static_cast<std::int32_t>(wide_row);
    const auto plane = static_cast<int>(lines_per_plane.quotient(line));
    window.for_each_tap(coarse.load(row), plane, line, [&](int tap, const Cell& cell) {
      if (mirror && tap > centre) return;
      const std::int32_t found = tap == centre ? row : fine.find(cell);
      table.at(tap, row) = found;
      if (mirror && found >= 0) table.at(2 * centre - tap, found) = row;
    });
  }
};

/// A site that an input row links to, by one tap.
struct Proposal {
  Cell site;
  std::int32_t input;
  int tap;

  PUMICE_HD bool exists() const { return site.column[0] != no_batch; }
};

/// Lists the sites that each input's taps link it to. Every input has the same number of slots, of
/// which some may be empty.
struct Proposer {
  enum class Rule { coarse_reached, coarse_cell, fine_reached };
  CellArray inputs;
  GridWindow window;
  Rule rule;
  /// Along each axis, how many taps can link one input, and how far apart those taps are.
  Divisor choices[max_grid_dims];
  std::int32_t period[max_grid_dims];
  /// The outputs' grid, from the first cell to the last.
  std::int32_t first;
  std::int32_t last[max_grid_dims];
  Divisor slots;

  /// `number` counts each input's slots in turn.
  PUMICE_HD PUMICE_IN_KERNEL Proposal propose(std::int64_t number) const {
    std::int64_t slot = slots.peel(number);
    Proposal proposal{inputs.load(number), static_cast<std::int32_t>(number), 0};
    bool exists = true;
    int tap_weight = 1;
    PUMICE_UNROLL
    for (int a = max_grid_dims - 1; a >= 0; --a) {
      if (a + 1 >= inputs.columns) continue;
      std::int32_t& position = proposal.site.column[a + 1];
      const int tap = link(a, slot == 0 ? 0 : static_cast<int>(choices[a].peel(slot)), position);
      exists &= tap < window.axis[a].size && position >= first && position <= last[a];
      proposal.tap = window.first_axis_fastest ? proposal.tap * window.axis[a].size + tap
                                               : proposal.tap + tap * tap_weight;
      tap_weight *= window.axis[a].size;
    }
    if (!exists) proposal.site.column[0] = no_batch;
    return proposal;
  }

  /// Moves `position` to the other grid. Returns the tap, or the window's size if there is none.
  PUMICE_HD PUMICE_IN_KERNEL int link(int a, int choice, std::int32_t& position) const {
    const GridWindow::Axis& axis = window.axis[a];
    if (rule == Rule::fine_reached) {
      position = axis.fine(position, choice);
      return choice;
    }
    if (rule == Rule::coarse_cell) {
      position = floor_div(position, axis.stride);
      return 0;
    }
    const int begin = choice * period[a];
    for (int t = begin; t < lesser(begin + period[a], axis.size); ++t) {
      const std::int32_t scaled = position + axis.padding - t * axis.dilation;
      // The usual stride needs no division.
      const std::int32_t coarse = axis.stride == 2 ? scaled >> 1 : scaled / axis.stride;
      if (coarse * axis.stride == scaled) {
        position = coarse;
        return t;
      }
    }
    return axis.size;
  }
};

/// Item: one of an input row's proposals.
struct ProposeOutputs {
  static constexpr int cost = 30;
  Proposer proposer;
  CellArray sites;
  std::int32_t* taps;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Proposal proposal = proposer.propose(item);
    sites.store(item, proposal.site);
    taps[item] = proposal.tap;
  }
};

/// Item: an input row.
struct LinkProposals {
  static constexpr int cost = 30;
  const std::int32_t* output_of_proposal;
  const std::int32_t* taps;
  int slots;
  MapTable table;

  PUMICE_HD void operator()(std::int64_t row) const {
    for (std::int64_t i = row * slots; i < (row + 1) * slots; ++i) {
      if (output_of_proposal[i] >= 0) table.offer(taps[i], output_of_proposal[i], row);
    }
  }
};

/// Item: an output row of `table`.
struct SwapEnds {
  static constexpr int cost = 100;
  MapTable table;
  int taps;
  MapTable swapped;

  PUMICE_HD void operator()(std::int64_t row) const {
    for (int tap = 0; tap < taps; ++tap) {
      if (table.at(tap, row) >= 0) swapped.offer(tap, table.at(tap, row), row);
    }
  }
};

}  // namespace pumice::detail
