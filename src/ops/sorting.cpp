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

using detail::gather_rows;
using detail::IndexingJob;
using detail::sort_pairs;

constexpr std::int64_t longest_short_row = 64;

Tensor move_axis(const Tensor& a, int from, int to) {
  Shape axes;
  for (int axis = 0; axis < a.ndim(); ++axis) axes.push_back(axis);
  axes.erase(from);
  axes.insert(to, from);
  return transpose(a, axes);
}

/// For a contiguous tensor.
Tensor sort_keys(const Tensor& a) {
  Tensor keys =
      empty(a.shape(), itemsize(a.dtype()) == 8 ? DType::uint64 : DType::uint32, a.device());
  if (a.size() > 0) {
    detail::submit(detail::op_stream("sort", a),
                   IndexingJob{detail::MakeSortKeys{a.dtype(), a.data(), keys.data(), a.size()}});
  }
  return keys;
}

int key_bits(DType dtype) { return dtype == DType::bool_ ? 1 : 8 * itemsize(dtype); }

Tensor first_integers(std::int64_t count, Device device) {
  return arange(0, count, 1, DType::int32, device);
}

/// The int32 row-major positions that sort each row of a contiguous tensor.
Tensor order_within_rows(const Tensor& rows) {
  if (rows.size() == 0) return empty({0}, DType::int32, rows.device());
  const std::int64_t length = rows.shape(-1);
  const std::int64_t count = rows.size() / length;
  const Tensor keys = sort_keys(rows);
  if (length <= longest_short_row) {
    Tensor order = empty({rows.size()}, DType::int32, rows.device());
    detail::submit(current_stream(rows.device()),
                   IndexingJob{detail::OrderShortRows{keys.data(), itemsize(keys.dtype()),
                                                      order.data<std::int32_t>(), count,
                                                      static_cast<int>(length)}});
    return order;
  }
  Tensor order =
      sort_pairs(keys, first_integers(rows.size(), rows.device()), key_bits(rows.dtype())).order;
  if (count == 1) return order;
  // Sorting by row, stably, leaves each row's elements in order.
  const auto row_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
  return sort_pairs(trunc_divide(order, length), order, row_bits).order;
}

Tensor sort_along(std::string_view op, const Tensor& a, int axis, bool wants_positions) {
  axis = detail::normalize_axis(op, axis, a.ndim());
  detail::check_sortable(op, a.size());
  const Tensor rows = move_axis(a, axis, a.ndim() - 1).contiguous();
  const Tensor order = order_within_rows(rows);
  if (wants_positions && a.size() > rows.shape(-1)) remainder(order, rows.shape(-1), order);
  const Tensor flat =
      wants_positions ? order.astype(DType::int64) : gather_rows(reshape(rows, {a.size()}), order);
  return move_axis(reshape(flat, rows.shape()), a.ndim() - 1, axis).contiguous();
}

/// A tensor's slices along an axis, or its elements, sorted and told apart.
class Groups {
 public:
  Groups(const Tensor& a, std::optional<int> axis)
      : axis_(axis ? detail::normalize_axis("unique", *axis, a.ndim()) : 0) {
    detail::check_sortable("unique", a.size());
    slices_ = (axis ? move_axis(a, axis_, 0) : reshape(a, {a.size()})).contiguous();
    const std::int64_t count = slices_.shape(0);
    detail::check_sortable("unique", count);
    const std::int64_t width = count > 0 ? a.size() / count : 0;
    const Tensor keys = reshape(sort_keys(slices_), {count, width});

    order_ = first_integers(count, a.device());
    Tensor sorted = keys;
    for (std::int64_t column = width - 1; column >= 0; --column) {
      const Tensor digits = width == 1 ? keys : gather_rows(select(keys, 1, column), order_);
      const detail::SortedPairs pairs = sort_pairs(digits, order_, key_bits(a.dtype()));
      order_ = pairs.order;
      sorted = pairs.keys;
    }
    sorted = width == 1 ? reshape(sorted, {count, 1}) : gather_rows(keys, order_);

    is_first_ = ones({count}, DType::bool_, a.device());
    const Tensor differs = not_equal(slice(sorted, 0, 1, {}), slice(sorted, 0, {}, -1));
    slice(is_first_, 0, 1, {}).assign(width == 1 ? select(differs, 1, 0) : any(differs, 1));
    starts_ = detail::nonzero_positions(is_first_);
    first_indices_ = gather_rows(order_, starts_).astype(DType::int64);
  }

  Tensor values() const {
    return move_axis(gather_rows(slices_, first_indices_), 0, axis_).contiguous();
  }

  const Tensor& first_indices() const { return first_indices_; }

  Tensor inverse() const {
    const Tensor groups = subtract(cumsum(is_first_), 1);
    Tensor inverse = empty(groups.shape(), DType::int64, groups.device());
    if (inverse.size() == 0) return inverse;
    const Tensor origin = detail::TensorAccess::view(inverse, inverse.shape(), {0});
    detail::submit(
        current_stream(groups.device()),
        IndexingJob{detail::Scatter{origin, groups, order_.astype(DType::int64), false}});
    return inverse;
  }

  Tensor counts() const {
    const Tensor ends = full(starts_.shape(), order_.size(), DType::int64, starts_.device());
    slice(ends, 0, {}, -1).assign(slice(starts_, 0, 1, {}));
    return subtract(ends, starts_, ends);
  }

 private:
  int axis_;
  Tensor slices_;
  Tensor order_;
  Tensor is_first_;  ///< In sorted order, whether each slice differs from the one before.
  Tensor starts_;
  Tensor first_indices_;
};

}  // namespace

Tensor sort(const Tensor& a, int axis) { return sort_along("sort", a, axis, false); }

Tensor argsort(const Tensor& a, int axis) { return sort_along("argsort", a, axis, true); }

Tensor unique(const Tensor& a, std::optional<int> axis) { return Groups(a, axis).values(); }

UniqueResult unique_all(const Tensor& a, std::optional<int> axis) {
  const Groups groups(a, axis);
  return {groups.values(), groups.first_indices(),
          axis ? groups.inverse() : reshape(groups.inverse(), a.shape()), groups.counts()};
}

}  // namespace pumice
