#include <pumice/ops/manipulation.hpp>

#include <algorithm>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/views.hpp>

#include "core/jobs/indexing.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "ops/batch.hpp"
#include "ops/broadcasting.hpp"
#include "ops/positions.hpp"

namespace pumice {
namespace {

using namespace detail;

/// Copies each of the blocks into which the shifts from `axis` on cut the tensor.
void copy_rolled(const Tensor& target, const Tensor& source, const Shape& shifts, int axis) {
  while (axis < shifts.size() && shifts[axis] == 0) ++axis;
  if (axis == shifts.size()) return target.assign(source);
  const std::int64_t shift = shifts[axis];
  copy_rolled(slice(target, axis, shift, {}), slice(source, axis, {}, -shift), shifts, axis + 1);
  copy_rolled(slice(target, axis, {}, shift), slice(source, axis, -shift, {}), shifts, axis + 1);
}

/// `shape` with one size multiplied by a count that the caller gave.
Shape repeated_shape(std::string_view op, Shape shape, int axis, std::int64_t count) {
  if (count < 0) fail(ErrorKind::value, op, ": got a count of ", count, "; expected 0 or more");
  shape[axis] = checked_count({shape[axis], count});
  checked_count(shape);
  return shape;
}

/// Repeats each block of the axes from `first` on, as [blocks, count, block]. `a` is not empty.
Tensor repeat_blocks(const Tensor& a, int first, std::int64_t count) {
  const std::int64_t block = checked_count({a.shape().begin() + first, a.shape().end()});
  const std::int64_t blocks = a.size() / block;
  return broadcast_to(reshape(a, {blocks, 1, block}), {blocks, count, block}).copy();
}

/// The sum of the counts, whose running sums are `ends`.
std::int64_t checked_total(const Tensor& counts, const Tensor& ends) {
  if (counts.size() == 0) return 0;
  // The first sum to overflow is negative.
  const auto found =
      stack({min(minimum(counts, ends)), select(ends, 0, -1)}).to_vector<std::int64_t>();
  if (found[0] < 0) {
    fail(ErrorKind::value,
         "repeat: got a negative count, or a sum past 2^63; expected counts of 0 or more");
  }
  return found[1];
}

}  // namespace

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape common;
  for (const Shape& shape : shapes) {
    checked_count(shape);
    common = detail::broadcast_shapes("broadcast", common, shape);
  }
  return common;
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors) {
  Shape common;
  for (const Tensor& a : tensors) common = broadcast_shapes({common, a.shape()});
  std::vector<Tensor> views = tensors;
  for (Tensor& view : views) view = broadcast_to(view, common);
  return views;
}

std::vector<Tensor> unstack(const Tensor& a, int axis) {
  axis = normalize_axis("unstack", axis, a.ndim());
  std::vector<Tensor> views;
  views.reserve(static_cast<std::size_t>(a.shape()[axis]));
  for (std::int64_t i = 0; i < a.shape()[axis]; ++i) views.push_back(select(a, axis, i));
  return views;
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, MeshIndexing indexing) {
  Shape ones;
  for (const Tensor& vector : vectors) {
    op_stream("meshgrid", vectors[0], vector);
    ones.push_back(1);
  }
  const bool swaps = indexing == MeshIndexing::xy && ones.size() > 1;
  std::vector<Tensor> lines = vectors;
  for (int i = 0; i < ones.size(); ++i) {
    Shape shape = ones;
    shape[swaps && i < 2 ? 1 - i : i] = lines[i].size();
    lines[i] = reshape(lines[i], shape);
  }
  std::vector<Tensor> grids = broadcast_arrays(lines);
  for (Tensor& grid : grids) grid = grid.copy();
  return grids;
}

Tensor roll(const Tensor& a, const Shape& shifts, const Shape& axes) {
  if (shifts.size() != axes.size() && shifts.size() != 1 && axes.size() != 1) {
    fail(ErrorKind::value, "roll: got shifts ", shifts, " for axes ", axes,
         "; expected as many of each, or one of either");
  }
  Shape totals = a.shape();
  std::ranges::fill(totals, 0);
  for (int i = 0; i < (shifts.size() == 1 ? axes : shifts).size(); ++i) {
    const int axis = normalize_axis("roll", axes[axes.size() == 1 ? 0 : i], a.ndim());
    const std::int64_t size = std::max<std::int64_t>(a.shape()[axis], 1);
    totals[axis] = (totals[axis] + shifts[shifts.size() == 1 ? 0 : i] % size + size) % size;
  }
  Tensor rolled = empty(a.shape(), a.dtype(), a.device());
  copy_rolled(rolled, a, totals, 0);
  return rolled;
}

Tensor roll(const Tensor& a, std::int64_t shift) {
  return reshape(roll(reshape(a, {a.size()}), {shift}, {0}), a.shape());
}

Tensor tile(const Tensor& a, const Shape& repetitions) {
  Tensor tiled = a;
  Shape counts = repetitions;
  while (tiled.ndim() < counts.size()) tiled = with_unit_axis(tiled, 0);
  while (counts.size() < tiled.ndim()) counts.insert(0, 1);
  Shape whole = tiled.shape();
  for (int axis = 0; axis < whole.size(); ++axis) {
    whole = repeated_shape("tile", whole, axis, counts[axis]);
  }
  if (checked_count(whole) == 0) return empty(whole, a.dtype(), a.device());
  if (whole == tiled.shape()) return tiled.copy();
  // From the last axis on, so that the largest copies have the longest rows.
  for (int axis = whole.size() - 1; axis >= 0; --axis) {
    if (counts[axis] == 1) continue;
    tiled = reshape(repeat_blocks(tiled, axis, counts[axis]),
                    repeated_shape("tile", tiled.shape(), axis, counts[axis]));
  }
  return tiled;
}

Tensor repeat(const Tensor& a, std::int64_t count, std::optional<int> axis) {
  if (!axis) return repeat(reshape(a, {a.size()}), count, 0);
  const int along = normalize_axis("repeat", *axis, a.ndim());
  const Shape shape = repeated_shape("repeat", a.shape(), along, count);
  if (checked_count(shape) == 0) return empty(shape, a.dtype(), a.device());
  return reshape(repeat_blocks(a, along + 1, count), shape);
}

Tensor repeat(const Tensor& a, const Tensor& counts, std::optional<int> axis) {
  if (!axis) return repeat(reshape(a, {a.size()}), counts, 0);
  const int along = normalize_axis("repeat", *axis, a.ndim());
  const std::int64_t slices = a.shape()[along];
  if (is_floating(counts.dtype())) {
    fail(ErrorKind::type, "repeat: got ", counts.dtype(), " counts; expected integers");
  }
  if (counts.ndim() > 1 || (counts.size() != 1 && counts.size() != slices)) {
    fail(ErrorKind::value, "repeat: got counts of shape ", counts.shape(), "; expected [", slices,
         "] or one count");
  }
  if (counts.size() == 1) return repeat(a, counts.item<std::int64_t>(), along);
  const Tensor lengths =
      (counts.device().is_host() ? counts.to(a.device()) : counts).astype(DType::int64);
  const Stream& stream = op_stream("repeat", a, lengths);
  const Tensor ends = cumsum(lengths);
  Shape shape = a.shape();
  shape[along] = checked_total(lengths, ends);
  if (checked_count(shape) == 0) return empty(shape, a.dtype(), a.device());
  const Tensor sources = empty({shape[along]}, DType::int64, a.device());
  submit(stream, IndexingJob{ExpandRuns{ends.data<std::int64_t>(), slices,
                                        sources.data<std::int64_t>(), sources.size()}});
  return gather_slices(a, sources, along);
}

}  // namespace pumice
