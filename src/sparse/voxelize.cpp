#include <pumice/sparse/voxelize.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include <pumice/views.hpp>

#include "core/elements.hpp"
#include "core/jobs/primitives.hpp"
#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"
#include "sparse/voxel_grid.hpp"

namespace pumice::detail {
namespace {

using Order = VoxelRecipe::Order;
using Arithmetic = VoxelRecipe::Arithmetic;

bool needs_whole_cloud(const VoxelRecipe& recipe) {
  return recipe.order != Order::by_cell || recipe.max_voxels || recipe.shifts ||
         recipe.features != VoxelRecipe::Features::mean;
}

void check_arguments(const VoxelRecipe& recipe, const Tensor& positions, const Tensor& features,
                     const std::optional<Tensor>& batch, std::int64_t max_points) {
  if (positions.dtype() != DType::float32 && positions.dtype() != DType::float64) {
    fail(ErrorKind::type, "voxelize: got ", positions.dtype(),
         " positions; expected float32 or float64");
  }
  if (positions.ndim() != 2 || positions.shape(1) < 1 || positions.shape(1) > max_grid_dims) {
    fail(ErrorKind::value, "voxelize: got positions of shape ", positions.shape(),
         "; expected [points, dims] with 1 to ", max_grid_dims, " dims");
  }
  const std::int64_t points = positions.shape(0);
  if (points > max_points) {
    fail(ErrorKind::value, "voxelize: got ", points, " points; the limit is ", max_points);
  }
  if (features.ndim() != 2 || features.shape(0) != points) {
    fail(ErrorKind::value, "voxelize: got features of shape ", features.shape(), "; expected [",
         points, ", channels]");
  }
  if (batch && (!is_integer(batch->dtype()) || batch->ndim() != 1 || batch->size() != points)) {
    fail(ErrorKind::value, "voxelize: got a batch of ", batch->dtype(), " ", batch->shape(),
         "; expected integers [", points, "]");
  }
  for (const double size : recipe.size) {
    if (std::isfinite(size) && size > 0) continue;
    fail(ErrorKind::value, "voxelize: the voxel size is ", size, "; expected a positive number");
  }
  const std::int64_t cap = std::min(recipe.max_voxels.value_or(0), recipe.max_points.value_or(0));
  if (cap < 0) fail(ErrorKind::value, "voxelize: got a cap of ", cap, "; expected 0 or more");
  if (!device_info(positions.device()).has_float64) {
    fail(ErrorKind::device, "voxelize: ", positions.device(),
         " has no float64; voxelize on the CPU and move the result");
  }
}

}  // namespace

std::string out_of_range_message(const VoxelRecipe& recipe, std::int64_t point,
                                 std::span<const double> position) {
  std::string place;
  for (const double value : position) place += join_text(place.empty() ? "" : ", ", value);
  const double size = std::ranges::min(recipe.size);
  return join_text("point ", point, " at (", place, ") is out of range; voxels of size ", size,
                   " reach from ", -0x1p31 * size, " to ", 0x1p31 * size);
}

/// One piece's points, grouped by cell together with the voxels of the pieces before it.
struct Voxelizer::Piece {
  const VoxelRecipe& recipe;
  const Stream& stream;
  /// Those of the pieces before this one.
  Tensor earlier_sums;
  std::int32_t earlier_voxels;
  Tensor positions;
  Tensor features;
  Bounds bounds;
  CellGroups groups;
  /// Where each voxel's points end in `groups.order`.
  Tensor ends;
  /// On the device. May be null.
  PointCounts* device_counts;
  bool is_capped = false;

  Piece(const Voxelizer& owner, const Tensor& given_positions, const Tensor& given_features,
        const std::optional<Tensor>& batch, PointCounts* given_counts = nullptr,
        PointCounts* counts = nullptr)
      : recipe(owner.recipe_),
        stream(op_stream("voxelize", given_positions, given_features, batch, owner.cells_,
                         owner.sums_)),
        earlier_sums(owner.sums_.value_or(Tensor())),
        earlier_voxels(static_cast<std::int32_t>(earlier_sums.shape(0))),
        device_counts(given_counts) {
    check_arguments(recipe, given_positions, given_features, batch, max_rows - earlier_voxels);
    positions = with_dense_rows(given_positions);
    features = with_dense_rows(given_features.astype(DType::float32));
    // The earlier voxels go first, so that each leads its group and its sums continue in order.
    const Tensor cells = integers({earlier_voxels + positions.shape(0), dims() + 1});
    if (earlier_voxels > 0) {
      check_tensor("voxelize", "the earlier pieces' sums", earlier_sums,
                   {earlier_voxels, channels() + 1}, DType::float64);
      slice(cells, 0, 0, earlier_voxels).assign(*owner.cells_);
    }
    find_cells(cells, batch ? batch->astype(DType::int64).contiguous() : Tensor());
    groups =
        counts != nullptr ? group_and_count(cells, *counts) : group_cells(stream, cells, bounds);
    ends = slice(groups.starts, 0, 1, {});
    is_capped = rows() > recipe.max_voxels.value_or(max_rows);
    if (is_capped || recipe.order == Order::by_appearance ||
        recipe.features != VoxelRecipe::Features::mean)
      select_voxels();
  }

  int dims() const { return static_cast<int>(positions.shape(1)); }
  int offsets() const { return recipe.first_offset ? dims() : 0; }
  int channels() const { return offsets() + static_cast<int>(features.shape(1)); }
  std::int64_t rows() const { return groups.distinct.shape(0); }
  Tensor integers(const Shape& shape) const { return empty(shape, DType::int32, stream.device()); }
  VoxelPoints voxels() const {
    return {cell_array(groups.distinct), groups.order.data<std::int32_t>(),
            groups.starts.data<std::int32_t>(), ends.data<std::int32_t>()};
  }

  /// Fills the points' rows of `cells`, and finds the bounds of all its rows.
  void find_cells(const Tensor& cells, const Tensor& batch) {
    // A bounded grid rejects only a bad batch, and its own bounds will do, so the host need not
    // wait.
    const bool knows_bounds = !recipe.extent.empty() && batch.size() == 0 && earlier_voxels == 0;
    const auto finder = knows_bounds ? std::nullopt : std::optional(BoundsFinder(stream.device()));
    const auto quantize = [&]<class Position, class Real>(Position, Real) {
      const BatchedPoints<Position> points{row_array<const Position>(positions),
                                           static_cast<const std::int64_t*>(batch.data())};
      for_each_item(stream, positions.shape(0),
                    QuantizePoints<Position, Real>{points, grid_of<Real>(recipe, dims()),
                                                   !recipe.extent.empty(),
                                                   cell_array(slice(cells, 0, earlier_voxels, {})),
                                                   finder ? finder->summary() : nullptr});
    };
    if (positions.dtype() == DType::float64) {
      recipe.arithmetic == Arithmetic::float32 ? quantize(0.0, 0.0F) : quantize(0.0, 0.0);
    } else {
      recipe.arithmetic == Arithmetic::float64 ? quantize(0.0F, 0.0) : quantize(0.0F, 0.0F);
    }
    if (!finder) {
      for (int axis = 0; axis < dims(); ++axis) bounds.high[1 + axis] = recipe.extent.at(axis) - 1;
      return;
    }
    const BoundsFinder::Result found = finder->finish(stream, cells);
    bounds = found.bounds;
    if (!found.bad_row) return;
    const std::int64_t point = *found.bad_row;
    const std::int64_t item = batch.size() > 0 ? select(batch, 0, point).item<std::int64_t>() : 0;
    if (item < 0 || item > std::numeric_limits<std::int32_t>::max()) {
      fail(ErrorKind::value, "voxelize: point ", point, " is in batch ", item,
           "; the range is 0 to 2147483647");
    }
    fail(ErrorKind::value, "voxelize: ",
         out_of_range_message(recipe, point, select(positions, 0, point).to_vector<double>()));
  }

  CellGroups group_and_count(const Tensor& cells, PointCounts& counts) const {
    const SortedCells sorted(stream, cells, bounds);
    for_each_item(stream, cells.shape(0),
                  CountVoxels{cell_array(cells), cells.shape(0), sorted.order.data<std::int32_t>(),
                              sorted.groups_so_far.data<std::int32_t>(), device_counts});
    backend_of(stream).download(stream, &counts, device_counts, sizeof counts);
    return sorted.groups(stream, cells, counts.voxels);
  }

  /// Applies the recipe's order and caps.
  void select_voxels() {
    Tensor appeared;
    if (recipe.order != Order::by_cell) {
      appeared = zeros({positions.shape(0)}, DType::int32, stream.device());
      for_each_item(stream, rows(), MarkFirstPoints{voxels(), appeared.data<std::int32_t>()});
      submit(stream, PrefixSumJob{appeared.data<std::int32_t>(), appeared.size()});
    }
    const Piece all = *this;
    const std::int64_t kept = std::min(rows(), recipe.max_voxels.value_or(max_rows));
    Tensor kept_so_far;
    if (recipe.order == Order::early_by_cell) {
      kept_so_far = integers({rows()});
      for_each_item(stream, rows(),
                    MarkEarlyVoxels{voxels(), appeared.data<std::int32_t>(), kept,
                                    kept_so_far.data<std::int32_t>()});
      submit(stream, PrefixSumJob{kept_so_far.data<std::int32_t>(), rows()});
    }
    groups.distinct = integers({kept, dims() + 1});
    groups.starts = integers({kept});
    ends = integers({kept});
    for_each_item(stream, all.rows(),
                  SelectVoxels{all.voxels(), static_cast<const std::int32_t*>(appeared.data()),
                               static_cast<const std::int32_t*>(kept_so_far.data()), kept,
                               recipe.max_points.value_or(max_rows), voxels(),
                               groups.group_of_row.data<std::int32_t>(), device_counts});
  }

  /// Fills one of the two, and leaves the other default-made.
  void average(const Tensor& sums, const Tensor& means) const {
    const auto max_points = static_cast<std::int32_t>(
        std::min<std::int64_t>(recipe.max_points.value_or(INT32_MAX), INT32_MAX));
    const auto run = [&]<class Position>(Position) {
      for_each_item(
          stream, rows(),
          AveragePoints<Position>{voxels(), row_array<const Position>(positions),
                                  row_array<const float>(features), grid_of<double>(recipe, dims()),
                                  channels(), recipe.first_offset.value_or(0), offsets(),
                                  row_array<const double>(earlier_sums), earlier_voxels,
                                  row_array<double>(sums), row_array<float>(means), max_points});
    };
    positions.dtype() == DType::float32 ? run(0.0F) : run(0.0);
  }

  /// The coordinates' extent along one of the positions' axes.
  int extent_along(int axis) const {
    const std::int64_t cells =
        recipe.shifts ? bounds.high[1 + axis] - bounds.low[1 + axis] : recipe.extent.at(axis);
    const std::int64_t extent = cells + (recipe.margin.empty() ? 0 : recipe.margin.at(axis));
    if (extent > INT32_MAX) {
      fail(ErrorKind::value, "voxelize: the cloud spans ", extent, " cells along axis ", axis,
           "; the limit is ", INT32_MAX, ", so remove the points that lie far from the others");
    }
    return static_cast<int>(extent);
  }

  /// The cells, shifted, with their axes in the recipe's order.
  sparse::Coordinates coordinates() const {
    const bool moves = recipe.shifts || !std::ranges::is_sorted(recipe.axes);
    const Tensor indices = moves ? integers(groups.distinct.shape()) : groups.distinct;
    PlaceCells place{cell_array(groups.distinct), {}, {}, cell_array(indices)};
    Bounds box = bounds;
    std::vector<int> extent;
    for (int column = 1; column <= dims(); ++column) {
      const int axis = recipe.axes.empty() ? column - 1 : recipe.axes.at(column - 1);
      place.source[column] = 1 + axis;
      if (recipe.shifts) place.low[column] = static_cast<std::int32_t>(bounds.low[1 + axis]);
      box.low[column] = bounds.low[1 + axis] - place.low[column];
      box.high[column] = bounds.high[1 + axis] - place.low[column];
      if (recipe.shifts || !recipe.extent.empty()) extent.push_back(extent_along(axis));
    }
    if (recipe.shifts && recipe.margin.empty()) extent.clear();
    if (moves) for_each_item(stream, rows(), place);
    return CoordinateSet::make(stream, indices, box, extent);
  }

  VoxelizedCloud result() const {
    const Tensor point_rows = slice(groups.group_of_row, 0, earlier_voxels, {});
    if (recipe.features == VoxelRecipe::Features::mean) {
      const Tensor means = empty({rows(), channels()}, DType::float32, stream.device());
      average({}, means);
      return {{coordinates(), means, point_rows}, {}, is_capped};
    }
    const Shape shape{rows(), recipe.max_points.value(), features.shape(1)};
    const Tensor lists = zeros(shape, DType::float32, stream.device());
    const Tensor counts = integers({rows()});
    for_each_item(stream, rows(),
                  ListPoints{voxels(), row_array<const float>(features), features.shape(1),
                             row_array<float>(lists), counts.data<std::int32_t>()});
    return {{coordinates(), lists, point_rows}, counts, is_capped};
  }
};

void Voxelizer::add(const Tensor& positions, const Tensor& features,
                    const std::optional<Tensor>& batch) {
  if (needs_whole_cloud(recipe_)) {
    fail(ErrorKind::value,
         "voxelize: lists of points, a shift, a cap on voxels and the order of appearance need the "
         "whole cloud");
  }
  const Piece piece(*this, positions, features, batch);
  sums_ = empty({piece.rows(), piece.channels() + 1}, DType::float64, positions.device());
  cells_ = piece.groups.distinct;
  piece.average(*sums_, {});
}

VoxelizedCloud Voxelizer::finish(const Tensor& positions, const Tensor& features,
                                 const std::optional<Tensor>& batch) const {
  return Piece(*this, positions, features, batch).result();
}

VoxelizedCloud Voxelizer::finish(const Tensor& positions, const Tensor& features,
                                 PointCounts* device_counts, PointCounts& counts) const {
  return Piece(*this, positions, features, {}, device_counts, &counts).result();
}

}  // namespace pumice::detail

namespace pumice::sparse {

Voxels voxelize(const Tensor& positions, const Tensor& features, double voxel_size,
                const VoxelizeOptions& options) {
  detail::VoxelRecipe recipe{.size = {voxel_size}};
  if (options.prepend_offsets) recipe.first_offset = 0;
  return detail::Voxelizer(recipe).finish(positions, features, options.batch);
}

Tensor devoxelize(const Tensor& values, const Tensor& point_rows) {
  const Stream& stream = detail::op_stream("devoxelize", values, point_rows);
  if (values.ndim() < 1 || values.ndim() > 2 || point_rows.ndim() != 1 ||
      point_rows.dtype() != DType::int32) {
    detail::fail(ErrorKind::value, "devoxelize: got values of shape ", values.shape(), " and ",
                 point_rows.dtype(), " rows of shape ", point_rows.shape(),
                 "; expected [voxels] or [voxels, channels], and int32 [points]");
  }
  Shape shape = values.shape();
  shape[0] = point_rows.size();
  Tensor out = empty(shape, values.dtype(), values.device());
  const Tensor matrix =
      detail::with_dense_rows(values.ndim() == 2 ? values : reshape(values, {values.size(), 1}));
  const Tensor rows = point_rows.contiguous();
  detail::visit_word(itemsize(values.dtype()), [&]<class Word>() {
    using Spread = detail::SpreadRows<Word>;
    // All ones is NaN in every float dtype, and -1 in the integer ones.
    const Word missing = values.dtype() == DType::bool_ ? 0 : std::numeric_limits<Word>::max();
    detail::for_each_item(
        stream, rows.size() * detail::ceil_div(matrix.shape(1), Spread::words_per_item),
        Spread{detail::row_array<const Word>(matrix), matrix.shape(0), matrix.shape(1),
               rows.data<std::int32_t>(), missing, static_cast<Word*>(out.data())});
  });
  return out;
}

}  // namespace pumice::sparse
