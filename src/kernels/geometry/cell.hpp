#pragma once

#include <cstdint>

#include <pumice/export.hpp>

namespace pumice::detail {

inline constexpr int max_grid_dims = 4;
inline constexpr int max_columns = max_grid_dims + 1;

/// A batch and its coordinates, zero beyond the grid's axes. Loops over it have fixed bounds, which
/// keeps it in a GPU's registers.
struct Cell {
  std::int32_t column[max_columns];

  /// Linear modulo 2^32. Neighbours along z get neighbouring values, which RowTable keeps close.
  PUMICE_HD std::uint64_t hash() const {
    const auto weigh = [this](int index, std::uint32_t weight) {
      return static_cast<std::uint32_t>(column[index]) * weight;
    };
    return weigh(0, 0x27d4eb2fU) + weigh(1, 0x9e3779b1U) + weigh(2, 0x85ebca77U) + weigh(3, 1) +
           weigh(4, 0x165667b1U);
  }
};

/// Marks a row that holds no cell. Real batches are not negative.
inline constexpr std::int32_t no_batch = -1;

/// A dense int32 [rows, columns] array, aligned to 16 bytes.
struct CellArray {
  /// The usual row, which one access moves.
  struct [[gnu::may_alias]] alignas(16) Cell3d {
    std::int32_t batch, x, y, z;
  };

  std::int32_t* values;
  int columns;

  PUMICE_HD Cell load(std::int64_t row) const {
    if (columns == 4) {
      const Cell3d read = reinterpret_cast<const Cell3d*>(values)[row];
      return {{read.batch, read.x, read.y, read.z}};
    }
    Cell cell{};
    for (int c = 0; c < max_columns; ++c) {
      if (c < columns) cell.column[c] = values[row * columns + c];
    }
    return cell;
  }

  PUMICE_HD void store(std::int64_t row, const Cell& cell) const {
    if (const std::int32_t* at = cell.column; columns == 4) {
      reinterpret_cast<Cell3d*>(values)[row] = {at[0], at[1], at[2], at[3]};
      return;
    }
    for (int c = 0; c < max_columns; ++c) {
      if (c < columns) values[row * columns + c] = cell.column[c];
    }
  }

  PUMICE_HD bool holds(std::int64_t row, const Cell& cell) const {
    const Cell held = load(row);
    bool same = true;
    for (int c = 0; c < max_columns; ++c) same &= held.column[c] == cell.column[c];
    return same;
  }

  PUMICE_HD bool has_cell(std::int64_t row) const { return values[row * columns] != no_batch; }
};

/// A checked sparse::Window. Axes beyond the grid's have one tap, which stays in place.
struct GridWindow {
  struct Axis {
    std::int32_t size = 1;
    std::int32_t stride = 1;
    std::int32_t padding = 0;
    std::int32_t dilation = 1;

    /// Exact whenever the result fits in int32, even if the product alone does not.
    PUMICE_HD std::int32_t fine(std::int32_t coarse, int tap) const {
      return static_cast<std::int32_t>(static_cast<std::uint32_t>(coarse) * stride - padding +
                                       static_cast<std::uint32_t>(tap) * dilation);
    }
    friend bool operator==(const Axis&, const Axis&) = default;
  };

  Axis axis[max_grid_dims];
  /// How the taps are numbered. Otherwise the last axis is fastest.
  bool first_axis_fastest = false;

  PUMICE_HD int taps() const { return axis[0].size * axis[1].size * axis[2].size * axis[3].size; }
  friend bool operator==(const GridWindow&, const GridWindow&) = default;

  /// A line is a run of taps. With the last axis fastest, they differ only on the last two axes.
  PUMICE_HD int taps_per_line() const { return axis[2].size * axis[3].size; }

  /// Calls `visit(tap, fine cell)` for each tap of a line. `plane` is `line / axis[1].size`.
  template <class Visit>
  PUMICE_HD void for_each_tap(const Cell& coarse, int plane, int line, const Visit& visit) const {
    Cell fine = coarse;
    int tap = line * taps_per_line();
    if (first_axis_fastest) {
      for (const int end = tap + taps_per_line(); tap < end; ++tap) {
        int rest = tap;
        for (int a = 0; a < max_grid_dims; ++a) {
          fine.column[a + 1] = axis[a].fine(coarse.column[a + 1], rest % axis[a].size);
          rest /= axis[a].size;
        }
        visit(tap, fine);
      }
      return;
    }
    fine.column[1] = axis[0].fine(coarse.column[1], plane);
    fine.column[2] = axis[1].fine(coarse.column[2], line - plane * axis[1].size);
    for (int c = 0; c < axis[2].size; ++c) {
      fine.column[3] = axis[2].fine(coarse.column[3], c);
      for (int d = 0; d < axis[3].size; ++d) {
        fine.column[4] = axis[3].fine(coarse.column[4], d);
        visit(tap++, fine);
      }
    }
  }
};

}  // namespace pumice::detail
