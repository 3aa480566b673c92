#pragma once

// Whole-array operations on int32 [rows, columns] cells.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>

#include <pumice/tensor.hpp>

#include "kernels/geometry/bounds.hpp"

namespace pumice::detail {

inline constexpr std::int64_t max_rows = std::numeric_limits<std::int32_t>::max() - 1024;

/// A box that holds every cell, with both ends included. It need not be tight.
struct Bounds {
  std::array<std::int64_t, max_columns> low{};
  std::array<std::int64_t, max_columns> high{};
};

inline CellArray cell_array(const Tensor& cells) {
  return {cells.data<std::int32_t>(), static_cast<int>(cells.shape()[1])};
}

/// Collects the bounds of cells that a kernel is about to write, and the rows that it rejects.
class BoundsFinder {
 public:
  explicit BoundsFinder(Device device);
  CellSummary* summary() const { return static_cast<CellSummary*>(summary_.data()); }

  /// Adds these cells to the summary, which kernels may then read. It does not wait.
  void measure(const Stream& stream, const Tensor& cells) const;

  struct Result {
    Bounds bounds;
    std::optional<std::int64_t> bad_row;
    bool repeats = false;
  };
  /// Waits.
  Result finish(const Stream& stream, const Tensor& cells) const;

 private:
  Tensor summary_;
};

struct CellGroups {
  Tensor distinct;      ///< [groups, columns], sorted.
  Tensor group_of_row;  ///< [rows]; -1 for a row without a cell.
  Tensor order;         ///< [rows]: each group's rows in turn, ascending.
  Tensor starts;        ///< [groups + 1]: where each group begins in `order`.
};

/// Waits, for the number of groups.
CellGroups group_cells(const Stream& stream, const Tensor& cells, const Bounds& bounds);

/// The two halves of `group_cells`, neither of which waits, for a caller that reads the number of
/// groups itself. It is the last of `groups_so_far`.
struct SortedCells {
  SortedCells(const Stream& stream, const Tensor& cells, const Bounds& bounds);
  CellGroups groups(const Stream& stream, const Tensor& cells, std::int64_t count) const;

  Tensor order;
  Tensor groups_so_far;
};

}  // namespace pumice::detail
