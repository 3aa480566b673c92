#include "sparse/cells.hpp"

#include <bit>
#include <vector>

#include <pumice/views.hpp>

#include "core/jobs/primitives.hpp"
#include "kernels/geometry/job.hpp"

namespace pumice::detail {
namespace {

/// Least significant first. One key is enough unless the box has over 2^63 cells.
std::vector<KeyLayout> plan_keys(const Bounds& bounds, int columns) {
  constexpr std::uint64_t most_keys = std::uint64_t{1} << 63;
  const KeyLayout blank{.low = {}, .weight = {}, .last = 1};
  std::vector<KeyLayout> layouts{blank};
  for (int c = columns - 1; c >= 0; --c) {
    const auto span =
        static_cast<std::uint64_t>(std::max<std::int64_t>(bounds.high[c] - bounds.low[c], 0) + 1);
    if (layouts.back().last > most_keys / span) layouts.push_back(blank);
    KeyLayout& layout = layouts.back();
    layout.low[c] = static_cast<std::int32_t>(bounds.low[c]);
    layout.weight[c] = layout.last;
    layout.last *= span;
  }
  return layouts;
}

/// Refines `order` if `has_order`, else overwrites it.
template <class Key>
void sort_by_key(const Stream& stream, const Tensor& cells, const KeyLayout& layout,
                 std::int32_t* order, bool has_order) {
  const std::int64_t rows = cells.shape()[0];
  const Tensor keys = empty({2, rows}, dtype_of<Key>(), cells.device());
  const Tensor values = empty({rows}, DType::int32, cells.device());
  for_each_item(stream, rows,
                MakeSortKeys<Key>{cell_array(cells), layout, has_order ? order : nullptr,
                                  keys.data<Key>(), values.data<std::int32_t>()});
  submit(stream, SortPairsJob{keys.data(), values.data<std::int32_t>(), keys.data<Key>() + rows,
                              order, static_cast<std::int32_t>(rows), sizeof(Key),
                              static_cast<int>(std::bit_width(layout.last))});
}

Tensor sorted_order(const Stream& stream, const Tensor& cells, const Bounds& bounds) {
  Tensor order = empty({cells.shape()[0]}, DType::int32, cells.device());
  bool has_order = false;
  for (const KeyLayout& layout : plan_keys(bounds, cell_array(cells).columns)) {
    const auto sort = layout.last <= std::numeric_limits<std::uint32_t>::max()
                          ? sort_by_key<std::uint32_t>
                          : sort_by_key<std::uint64_t>;
    sort(stream, cells, layout, order.data<std::int32_t>(), has_order);
    has_order = true;
  }
  return order;
}

}  // namespace

BoundsFinder::BoundsFinder(Device device)
    : summary_(zeros({sizeof(CellSummary)}, DType::uint8, device)) {}

void BoundsFinder::measure(const Stream& stream, const Tensor& cells) const {
  const std::int64_t rows = cells.shape()[0];
  for_each_item(stream, ceil_div(rows, FindBounds::rows_per_item),
                FindBounds{cell_array(cells), rows, summary()});
}

BoundsFinder::Result BoundsFinder::finish(const Stream& stream, const Tensor& cells) const {
  measure(stream, cells);
  CellSummary found{};
  backend_of(stream).download(stream, &found, summary(), sizeof(found));

  Result result;
  result.repeats = found.repeats != 0;
  if (found.bad_row > 0) result.bad_row = found.bad_row - 1;
  if (found.lowest(0) > found.highest(0)) return result;
  for (int c = 0; c < max_columns; ++c) {
    result.bounds.low[c] = found.lowest(c);
    result.bounds.high[c] = found.highest(c);
  }
  return result;
}

SortedCells::SortedCells(const Stream& stream, const Tensor& cells, const Bounds& bounds)
    : order(sorted_order(stream, cells, bounds)),
      groups_so_far(empty(order.shape(), DType::int32, cells.device())) {
  auto* marks = groups_so_far.data<std::int32_t>();
  for_each_item(stream, order.size(),
                MarkGroupStarts{cell_array(cells), order.data<std::int32_t>(), marks});
  submit(stream, PrefixSumJob{marks, order.size()});
}

CellGroups SortedCells::groups(const Stream& stream, const Tensor& cells,
                               std::int64_t count) const {
  const std::int64_t rows = order.size();
  const Device device = cells.device();
  CellGroups groups{.distinct = empty({count, cells.shape()[1]}, DType::int32, device),
                    .group_of_row = empty({rows}, DType::int32, device),
                    .order = order,
                    .starts = (count > 0 ? empty : zeros)({count + 1}, DType::int32, device)};
  for_each_item(
      stream, rows,
      WriteGroups{cell_array(cells), rows, order.data<std::int32_t>(),
                  groups_so_far.data<std::int32_t>(), cell_array(groups.distinct),
                  groups.group_of_row.data<std::int32_t>(), groups.starts.data<std::int32_t>()});
  return groups;
}

CellGroups group_cells(const Stream& stream, const Tensor& cells, const Bounds& bounds) {
  const SortedCells sorted(stream, cells, bounds);
  const bool is_empty = sorted.order.size() == 0;
  return sorted.groups(stream, cells,
                       is_empty ? 0 : select(sorted.groups_so_far, 0, -1).item<std::int32_t>());
}

}  // namespace pumice::detail
