#pragma once

// Launches over rows and columns. A compiler then sees that neighbouring work-items share a row and
// differ by one column, so a CPU device moves whole vectors where it would otherwise gather.

#include <pumice/kernel/walk.hpp>

#include "core/integer_math.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::sycl_target {

/// The columns that fill the widest vector.
inline constexpr int grid_lanes = 16;

enum class GroupShape : std::uint8_t {
  wide,
  square,  ///< Uses whole cache lines of a transposed operand too.
  tall,    ///< The same, where a cell is a vector.
};

/// The groups lie along one axis, since some GPUs allow few along the other.
template <class Functor>
struct ForEachCell {
  Functor functor;
  std::int64_t rows;
  std::int64_t columns;
  Divisor groups_across;

  PUMICE_IN_KERNEL void operator()(sycl::nd_item<2> item) const {
    const auto signed_of = [](std::size_t value) { return static_cast<std::int64_t>(value); };
    std::int64_t down = signed_of(item.get_group(1));
    const std::int64_t left = groups_across.peel(down) * signed_of(item.get_local_range(1));
    const std::int64_t top = down * signed_of(item.get_local_range(0));
    const std::int64_t y = signed_of(item.get_local_id(0));
    const std::int64_t x = signed_of(item.get_local_id(1));
    // A CPU device turns tests of this form into the bounds of its loops over the group.
    if (y < rows - top && x < columns - left) functor(top + y, left + x);
  }
};

/// Calls `functor(row, column)` for each cell, in any order.
template <class Functor>
void launch_grid(const Stream& stream, std::int64_t rows, std::int64_t columns,
                 const Functor& functor, GroupShape shape = GroupShape::wide) {
  if (rows <= 0 || columns <= 0) return;
  const std::int64_t items = items_per_group(stream, rows * columns);
  std::int64_t widest = shape == GroupShape::tall ? lesser<std::int64_t>(items, 8) : items;
  while (shape == GroupShape::square && widest > grid_lanes && widest * widest > items) widest /= 2;
  const std::int64_t across = ceil_div(columns, widest);
  const std::int64_t width =
      across == 1 ? columns : lesser(widest, round_up(ceil_div(columns, across), grid_lanes));
  const std::int64_t height = lesser(rows, items / width);
  const sycl::range<2> group(height, width);
  const sycl::range<2> all(height, ceil_div(rows, height) * across * width);
  launch_range(stream, sycl::nd_range<2>(all, group),
               ForEachCell<Functor>{functor, rows, columns, Divisor(across)});
}

}  // namespace pumice::detail::sycl_target
