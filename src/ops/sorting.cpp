#include <pumice/ops/sorting.hpp>

#include <bit>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/views.hpp>

#include "core/jobs/indexing.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/positions.hpp"

namespace pumice {
namespace {

using namespace detail;

constexpr std::int64_t longest_short_row = 64;

Tensor move_axis(const Tensor& a, int from, int to) {
  Shape axes;
  for (int axis = 0; axis < a.ndim(); ++axis) axes.push_back(axis);
  axes.erase(from);
  axes.insert(to, from);
  return transpose(a, axes);
}

/// Unsigned keys that order as the elements do. `a` must be contiguous.
Tensor sort_keys(const Tensor& a, SortOrder direction) {
  Tensor keys =
      empty(a.shape(), itemsize(a.dtype()) == 8 ? DType::uint64 : DType::uint32, a.device());
  if (a.size() > 0) {
    submit(op_stream("sort", a),
           IndexingJob{MakeSortKeys{a.dtype(), a.data(), keys.data(), a.size(),
                                    direction == SortOrder::descending}});
  }
  return keys;
}

int key_bits(DType dtype) { return dtype == DType::bool_ ? 1 : 8 * itemsize(dtype); }

Tensor first_integers(std::int64_t count, Device device) {
  return arange(0, count, 1, DType::int32, device);
}

/// The int32 row-major positions that sort each row of a contiguous tensor.
Tensor order_within_rows(const Tensor& rows, SortOrder direction) {
  if (rows.size() == 0) return empty({0}, DType::int32, rows.device());
  const std::int64_t length = rows.shape(-1);
  const std::int64_t count = rows.size() / length;
  const Tensor keys = sort_keys(rows, direction);
  if (length <= longest_short_row) {
    Tensor order = empty({rows.size()}, DType::int32, rows.device());
    submit(
        current_stream(rows.device()),
        IndexingJob{OrderShortRows{keys.data(), itemsize(keys.dtype()), order.data<std::int32_t>(),
                                   count, static_cast<int>(length)}});
    return order;
  }
  Tensor order =
      sort_pairs(keys, first_integers(rows.size(), rows.device()), key_bits(rows.dtype())).order;
  if (count == 1) return order;
  // Sorting by row, stably, leaves each row's elements in order.
  const auto row_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
  return sort_pairs(trunc_divide(order, length), order, row_bits).order;
}

Tensor sort_along(std::string_view op, const Tensor& a, int axis, SortOrder direction,
                  bool wants_positions) {
  axis = normalize_axis(op, axis, a.ndim());
  check_sortable(op, a.size());
  const Tensor rows = move_axis(a, axis, a.ndim() - 1).contiguous();
  const Tensor order = order_within_rows(rows, direction);
  if (wants_positions && a.size() > rows.shape(-1)) remainder(order, rows.shape(-1), order);
  const Tensor flat =
      wants_positions ? order.astype(DType::int64) : gather_rows(reshape(rows, {a.size()}), order);
  return move_axis(reshape(flat, rows.shape()), a.ndim() - 1, axis).contiguous();
}

/// Returns the order that sorts the slices along the first axis and, in that order, whether each
/// slice differs from the one before.
std::pair<Tensor, Tensor> sort_slices(const Tensor& slices) {
  const std::int64_t count = slices.shape(0);
  const std::int64_t width = count > 0 ? slices.size() / count : 0;
  const Tensor keys = reshape(sort_keys(slices, SortOrder::ascending), {count, width});
  SortedPairs sorted{keys, first_integers(count, slices.device())};
  for (std::int64_t column = width - 1; column >= 0; --column) {
    const Tensor digits = width == 1 ? keys : gather_rows(select(keys, 1, column), sorted.order);
    sorted = sort_pairs(digits, sorted.order, key_bits(slices.dtype()));
  }
  const Tensor rows = width == 1 ? sorted.keys : gather_rows(keys, sorted.order);
  const Tensor is_first = ones({count}, DType::bool_, slices.device());
  const Tensor differs = not_equal(slice(rows, 0, 1, {}), slice(rows, 0, {}, -1));
  slice(is_first, 0, 1, {}).assign(width == 1 ? differs : any(differs, 1));
  return {sorted.order, is_first};
}

/// Finds the distinct slices along an axis, or the distinct elements if there is no axis. The
/// inverse and the counts are computed only if `wants_all`.
UniqueResult find_unique(const Tensor& a, std::optional<int> axis, bool equal_nan, bool wants_all) {
  const int along = axis ? normalize_axis("unique", *axis, a.ndim()) : 0;
  check_sortable("unique", a.size());
  const Tensor slices = (axis ? move_axis(a, along, 0) : reshape(a, {a.size()})).contiguous();
  const std::int64_t count = slices.shape(0);
  check_sortable("unique", count);
  const auto [order, is_first] = sort_slices(slices);
  if (!equal_nan && is_floating(a.dtype()) && a.size() > 0) {
    const Tensor has_nan = any(reshape(isnan(slices), {count, -1}), 1);
    logical_or(is_first, gather_rows(has_nan, order), is_first);
  }
  const Tensor starts = nonzero_positions(is_first);
  const Tensor first_indices = gather_rows(order, starts).astype(DType::int64);
  const Tensor values = move_axis(gather_rows(slices, first_indices), 0, along).contiguous();
  if (!wants_all) return {values, {}, {}, {}};

  const Tensor groups = subtract(cumsum(is_first), 1);
  const Tensor inverse = empty(axis ? Shape{count} : a.shape(), DType::int64, a.device());
  if (count > 0) {
    const Tensor origin = TensorAccess::view(inverse, {count}, {0});
    submit(current_stream(a.device()),
           IndexingJob{Scatter{origin, groups, order.astype(DType::int64), false}});
  }
  const Tensor ends = full(starts.shape(), count, DType::int64, a.device());
  slice(ends, 0, {}, -1).assign(slice(starts, 0, 1, {}));
  return {values, first_indices, inverse, subtract(ends, starts, ends)};
}

}  // namespace

Tensor sort(const Tensor& a, int axis) { return sort(a, axis, SortOrder::ascending); }

Tensor sort(const Tensor& a, int axis, SortOrder order) {
  return sort_along("sort", a, axis, order, false);
}

Tensor argsort(const Tensor& a, int axis) { return argsort(a, axis, SortOrder::ascending); }

Tensor argsort(const Tensor& a, int axis, SortOrder order) {
  return sort_along("argsort", a, axis, order, true);
}

Tensor unique(const Tensor& a, std::optional<int> axis) { return unique(a, axis, true); }

Tensor unique(const Tensor& a, std::optional<int> axis, bool equal_nan) {
  return find_unique(a, axis, equal_nan, false).values;
}

UniqueResult unique_all(const Tensor& a, std::optional<int> axis) {
  return unique_all(a, axis, true);
}

UniqueResult unique_all(const Tensor& a, std::optional<int> axis, bool equal_nan) {
  return find_unique(a, axis, equal_nan, true);
}

}  // namespace pumice
