#include <pumice/ops/indexing.hpp>

#include <bit>
#include <cstdlib>

#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "core/jobs/copy.hpp"
#include "core/jobs/indexing.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/broadcasting.hpp"
#include "ops/positions.hpp"
#include "ops/scalars.hpp"
#include "ops/selection.hpp"

namespace pumice {
namespace {

using detail::fail;
using detail::IndexingJob;

/// Drops leading axes of size 1 that the target lacks, and checks that the rest broadcast to it.
Tensor fit_value(Tensor value, const Shape& target) {
  const Shape given = value.shape();
  while (value.ndim() > target.size() && value.shape()[0] == 1) value = select(value, 0, 0);
  bool fits = value.ndim() <= target.size();
  for (int back = 1; fits && back <= value.ndim(); ++back) {
    fits = value.shape(-back) == 1 || value.shape(-back) == target[target.size() - back];
  }
  if (!fits) {
    fail(ErrorKind::value, "assign: got a value of shape ", given,
         "; expected one that broadcasts to ", target);
  }
  return value;
}

/// Of equal offsets into `a`, leaves only the last, so that the order of writing does not matter.
void skip_repeats(const Tensor& a, const Tensor& offsets) {
  const std::int64_t count = offsets.size();
  detail::check_sortable("assign", count);
  std::uint64_t span = 1;
  for (int axis = 0; axis < a.ndim(); ++axis)
    span += (a.shape()[axis] - 1) * std::abs(a.strides()[axis]);
  // Offsets lie within one span, so they are equal if these low bits are.
  const auto [keys, order] =
      detail::sort_pairs(offsets.copy(), arange(0, count, 1, DType::int32, a.device()),
                         static_cast<int>(std::bit_width(span)));
  detail::submit(current_stream(a.device()),
                 IndexingJob{detail::SkipRepeats{static_cast<const std::uint64_t*>(keys.data()),
                                                 order.data<std::int32_t>(),
                                                 offsets.data<std::int64_t>(), count}});
}

}  // namespace

Tensor at(const Tensor& a, const std::vector<Index>& indices) {
  const detail::Selection selection = detail::select_by(a, indices);
  if (!selection.offsets) return selection.view;
  Tensor gathered = empty(selection.view.shape(), a.dtype(), a.device());
  if (gathered.size() > 0) {
    detail::submit(detail::op_stream("index", a),
                   IndexingJob{detail::Gather{gathered, selection.view, *selection.offsets}});
  }
  return gathered;
}

void assign_at(const Tensor& a, const std::vector<Index>& indices, const Operand& value) {
  detail::check_writable("assign", a);
  const auto [view, offsets, may_repeat] = detail::select_by(a, indices);
  const Stream& stream = detail::op_stream("assign", a);
  const Tensor* given = value.tensor();
  const std::uint64_t bits =
      given != nullptr ? 0 : detail::element_bits("assign", value.scalar(), a.dtype());
  if (!offsets) {
    if (given != nullptr) return view.assign(fit_value(*given, view.shape()));
    if (view.size() > 0) detail::submit(stream, detail::FillJob{view, bits});
    return;
  }

  Tensor source = given != nullptr
                      ? fit_value(*given, view.shape()).to(a.device()).astype(a.dtype())
                      : full({}, value.scalar(), a.dtype(), a.device());
  if (view.size() == 0) return;
  if (detail::may_overlap(source, a)) source = source.copy();
  source.record_use(stream);
  const bool order_matters = may_repeat && source.size() > 1;
  const bool in_order = order_matters && a.device().is_host();
  if (order_matters && !in_order) skip_repeats(a, *offsets);
  detail::submit(stream, IndexingJob{detail::Scatter{view, source, *offsets, in_order}});
}

Tensor take(const Tensor& a, const Tensor& indices, int axis) {
  if (!is_integer(indices.dtype())) {
    fail(ErrorKind::type, "take: got ", indices.dtype(), " indices; expected integers");
  }
  std::vector<Index> path(detail::normalize_axis("take", axis, a.ndim()), Slice{});
  path.emplace_back(indices);
  return at(a, path);
}

std::vector<Tensor> nonzero(const Tensor& a) {
  if (a.ndim() == 0)
    fail(ErrorKind::value, "nonzero: got a tensor with no axes; reshape it to [1]");
  const Tensor positions = detail::nonzero_positions(a);
  std::vector<Tensor> coordinates;
  for (int axis = 0; axis < a.ndim(); ++axis) {
    Strides only_this_axis;
    for (int other = 0; other < a.ndim(); ++other) only_this_axis.push_back(other == axis ? 1 : 0);
    coordinates.push_back(detail::positions_to_offsets(positions, a.shape(), only_this_axis));
  }
  return coordinates;
}

}  // namespace pumice
