#include <pumice/sparse/point_grids.hpp>

#include <bit>
#include <cmath>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/ops/sorting.hpp>
#include <pumice/sparse/voxelize.hpp>
#include <pumice/views.hpp>

#include "core/jobs/primitives.hpp"
#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "kernels/points/job.hpp"
#include "ops/positions.hpp"
#include "sparse/checked_list.hpp"
#include "sparse/points/arguments.hpp"
#include "sparse/points/reduction.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

/// Cells of fewer axes are padded to three, for which the grouping is fastest.
int cell_columns(int dims) { return 1 + std::clamp(dims, 3, max_grid_dims); }

/// The checked points of an op, in batches.
struct Cloud {
  std::string_view op;
  const Stream& stream;
  Tensor positions;
  Tensor splits;

  Cloud(std::string_view name, const Stream& own, const Tensor& given, int most_dims,
        const std::optional<Tensor>& row_splits = {})
      : op(name), stream(own) {
    check_reals(op, "points", given, {any_size, any_size}, "[points, dims]");
    if (given.shape(1) < 1 || given.shape(1) > most_dims) {
      fail(ErrorKind::value, op, ": got points of shape ", given.shape(), "; expected 1 to ",
           most_dims, " dimensions");
    }
    positions = with_dense_rows(given);
    splits = row_splits ? checked_row_splits(op, stream, *row_splits, points())
                        : Tensor::from_vector<std::int64_t>({0, points()}, {2}, stream.device());
  }

  std::int64_t points() const { return positions.shape(0); }
  int dims() const { return static_cast<int>(positions.shape(1)); }
  std::int64_t batches() const { return splits.size() - 1; }

  template <class Real>
  Real checked_size(double size) const {
    const auto real = static_cast<Real>(size);
    if (real < 0 || !std::isnormal(real) || !std::isnormal(1 / real)) {
      fail(ErrorKind::value, op, ": the voxel size is ", size, "; expected a positive ",
           dtype_of<Real>());
    }
    return real;
  }

  /// A grid without bounds, in which each axis has a column of its own.
  template <class Real>
  PointGrid<Real> open_grid(Real scale) const {
    PointGrid<Real> grid{.axes = {}, .dims = dims()};
    for (int axis = 0; axis < dims(); ++axis) {
      grid.axes[axis] = {.scale = scale, .place = {cell_columns(dims()) - 1 - axis}};
    }
    return grid;
  }

  template <class Real>
  CellGroups group(const PointGrid<Real>& grid) const {
    const Tensor cells = empty({points(), cell_columns(dims())}, DType::int32, stream.device());
    const BoundsFinder finder(stream.device());
    const BatchedPoints<Real> batched{row_array<const Real>(positions), nullptr,
                                      batches() > 1 ? splits.data<std::int64_t>() : nullptr,
                                      batches()};
    run_point_kernel(stream, points(), 15 * dims(),
                     FindPointCells<Real>{batched, grid, cell_array(cells), finder.summary()});
    const BoundsFinder::Result found = finder.finish(stream, cells);
    if (found.bad_row) {
      fail(ErrorKind::value, op, ": point ", *found.bad_row,
           " lies over 2^31 voxels from the grid's origin; use larger voxels, or remove it");
    }
    return group_cells(stream, cells, found.bounds);
  }

  /// int64 [batches + 1]: where each batch's voxels start.
  Tensor batch_splits(const CellGroups& groups) const {
    const Tensor owners = select(groups.distinct, 1, 0).astype(DType::uint32);
    Tensor found = empty(splits.shape(), DType::int64, stream.device());
    for_each_item(
        stream, found.size(),
        FindSplits{owners.data<std::uint32_t>(), owners.size(), found.data<std::int64_t>()});
    return found;
  }
};

Segments segments_of(const CellGroups& groups) {
  return {groups.starts.astype(DType::int64), groups.order};
}

std::int64_t checked_cap(std::string_view op, const char* name, std::optional<std::int64_t> cap) {
  if (cap && *cap < 0) fail(ErrorKind::value, op, ": ", name, " is ", *cap, "; expected 0 or more");
  return std::min(cap.value_or(max_rows), max_rows);
}

/// The splits of batches that each keep at most `cap` rows.
std::vector<std::int64_t> capped_splits(const std::vector<std::int64_t>& splits, std::int64_t cap) {
  std::vector<std::int64_t> kept{0};
  for (std::size_t i = 1; i < splits.size(); ++i) {
    kept.push_back(kept.back() + std::min(splits[i] - splits[i - 1], cap));
  }
  return kept;
}

template <class Real>
PointGrid<Real> bounded_grid(const Cloud& cloud, const std::vector<double>& voxel_size,
                             const std::vector<double>& range_min,
                             const std::vector<double>& range_max) {
  const int dims = cloud.dims();
  PointGrid<Real> grid{.axes = {}, .dims = dims};
  int column = cell_columns(dims);
  std::int64_t weight = INT32_MAX;
  for (int axis = 0; axis < dims; ++axis) {
    const auto along = [&](const char* name, const std::vector<double>& values) {
      if (values.size() != 1 && std::ssize(values) != dims) {
        fail(ErrorKind::value, cloud.op, ": got ", values.size(), " numbers for ", name,
             "; expected 1 or ", dims);
      }
      return values[values.size() > 1 ? axis : 0];
    };
    auto& own = grid.axes[axis];
    own.scale = 1 / cloud.checked_size<Real>(along("the voxel size", voxel_size));
    own.low = own.origin = static_cast<Real>(along("the range's minimum", range_min));
    own.high = static_cast<Real>(along("the range's maximum", range_max));
    const Real last = grid.cell_of(own.high, 0, axis);
    if (!(own.low <= own.high && static_cast<double>(last) < INT32_MAX)) {
      fail(ErrorKind::value, cloud.op, ": the range along axis ", axis, " is from ", own.low,
           " to ", own.high, "; expected one that rises, by under 2^31 voxels");
    }
    const std::int64_t cells = static_cast<std::int64_t>(last) + 1;
    if (axis == 0 || dims - axis < column || weight * cells > INT32_MAX) {
      --column;
      weight = 1;
    }
    if (column == 0) {
      fail(ErrorKind::value, cloud.op,
           ": the range holds over 2^63 voxels; use larger ones, or a smaller range");
    }
    own.place = {column, static_cast<std::int32_t>(weight)};
    weight *= cells;
  }
  return grid;
}

template <class Real>
RaggedVoxels list_voxels(const Cloud& cloud, const PointGrid<Real>& grid,
                         const RaggedVoxelOptions& options) {
  const Stream& stream = cloud.stream;
  const Device device = stream.device();
  const std::int64_t max_voxels = checked_cap(cloud.op, "max_voxels", options.max_voxels);
  const auto max_points = static_cast<std::int32_t>(
      checked_cap(cloud.op, "max_points_per_voxel", options.max_points_per_voxel));
  const CellGroups groups = cloud.group(grid);
  const Tensor all_splits = cloud.batch_splits(groups);
  const auto kept = capped_splits(all_splits.to_vector<std::int64_t>(), max_voxels);
  const Tensor kept_splits = Tensor::from_vector(kept, all_splits.shape(), device);
  const CappedVoxels voxels{cell_array(groups.distinct), groups.starts.data<std::int32_t>(),
                            all_splits.data<std::int64_t>(), kept_splits.data<std::int64_t>()};

  const Tensor counts = zeros({kept.back() + 1}, DType::int32, device);
  const Tensor coordinates = empty({kept.back(), grid.dims}, DType::int32, device);
  KeepVoxels keep{voxels,
                  {},
                  grid.dims,
                  max_points,
                  row_array<std::int32_t>(coordinates),
                  counts.data<std::int32_t>() + 1};
  for (int axis = 0; axis < grid.dims; ++axis) keep.places[axis] = grid.axes[axis].place;
  run_point_kernel(stream, groups.distinct.shape(0), 20, keep);
  submit(stream, PrefixSumJob{counts.data<std::int32_t>(), counts.size()});
  const Tensor row_splits = counts.astype(DType::int64);

  const Tensor indices = empty({select(counts, 0, -1).item<std::int32_t>()}, DType::int64, device);
  if (kept.back() == groups.distinct.shape(0) && max_points >= cloud.points()) {
    indices.assign(slice(groups.order, 0, 0, indices.size()));
  } else {
    run_point_kernel(stream, cloud.points(), 20,
                     ListKeptPoints{voxels, groups.order.data<std::int32_t>(),
                                    groups.group_of_row.data<std::int32_t>(),
                                    row_splits.data<std::int64_t>(), indices.data<std::int64_t>()});
  }
  return {coordinates, indices, row_splits, kept_splits};
}

/// The voxels that `voxel_pooling` and its gradient share.
class PoolingGrid {
 public:
  PoolingGrid(const Cloud& cloud, double voxel_size) : cloud_(cloud), size_(voxel_size) {
    groups_ = visit_one_of<float, double>(cloud.positions.dtype(), [&]<class Real>() {
      return cloud.group(cloud.open_grid(1 / cloud.checked_size<Real>(voxel_size)));
    });
    segments_ = segments_of(groups_);
  }

  std::int64_t voxels() const { return segments_.count(); }

  Maxima reduce(const Tensor& values, Pooling pooling) const {
    return reduce_segments(cloud_.stream, values, segments_, pooling);
  }

  Tensor centres() const {
    const Tensor cells = slice(groups_.distinct, 1, -1, -1 - cloud_.dims(), -1);
    return add(multiply(cells.astype(cloud_.positions.dtype()), size_), size_ / 2).contiguous();
  }

  /// int64 [voxels]: the point nearest to each centre.
  Tensor nearest_points() const {
    const Tensor offsets = subtract(devoxelize(centres(), groups_.group_of_row), cloud_.positions);
    return reduce(negative(sum(multiply(offsets, offsets), 1)), Pooling::max).indices;
  }

  /// Gives each point an equal share of its voxel's row, or zeros if it has no voxel.
  Tensor share_out(const Tensor& values) const {
    Shape column{voxels()};
    while (column.size() < values.ndim()) column.push_back(1);
    const Tensor counts =
        subtract(slice(groups_.starts, 0, 1, {}), slice(groups_.starts, 0, 0, -1));
    const Tensor shares =
        zeros(with_rows(values.shape(), voxels() + 1), values.dtype(), values.device());
    slice(shares, 0, 1, {})
        .assign(divide(values, reshape(counts, column).astype(sum_dtype(values.dtype()))));
    return gather_rows(shares, add(groups_.group_of_row, 1));
  }

 private:
  const Cloud& cloud_;
  double size_;
  CellGroups groups_;
  Segments segments_;
};

/// As in Open3D, each batch's grid starts at the corner of a voxel just below its points.
template <class Real>
CellGroups group_from_corners(const Cloud& cloud, double voxel_size) {
  const Real size = cloud.checked_size<Real>(voxel_size);
  const Tensor lowest = lowest_finite(cloud.stream, cloud.positions, cloud.splits);
  const Tensor origins = multiply(floor(multiply(lowest, 1 / size)), size);
  PointGrid<Real> grid = cloud.open_grid(size);
  grid.divides = true;
  grid.batch_origins = origins.data<Real>();
  return cloud.group(grid);
}

/// [voxels]: a point of each voxel's commonest class.
Tensor points_of_commonest_class(const Stream& stream, const Tensor& classes,
                                 const CellGroups& groups, const Segments& segments) {
  const Tensor by_class = argsort(classes).astype(DType::int32);
  // With a bit to spare, the -1 of a point without a voxel sorts last.
  const auto bits = std::bit_width(static_cast<std::uint64_t>(segments.count()) | 1);
  const SortedPairs sorted =
      sort_pairs(devoxelize(groups.group_of_row, by_class), by_class, static_cast<int>(bits));
  const Tensor in_turn = devoxelize(classes, sorted.order).astype(DType::int64);
  const Tensor counts = empty(classes.shape(), DType::int32, stream.device());
  run_point_kernel(
      stream, counts.size(), 20,
      CountEqualClasses{in_turn.data<std::int64_t>(), sorted.keys.data<std::int32_t>(),
                        segments.splits.data<std::int64_t>(), counts.data<std::int32_t>()});
  return gather_rows(sorted.order,
                     reduce_segments(stream, counts, {segments.splits}, Pooling::max).indices);
}

/// Keeps at most `cap` rows of each batch, evenly spaced.
void thin_out(SubsampledPoints& result, std::int64_t cap) {
  if (result.points.shape(0) <= cap) return;
  const Device device = result.points.device();
  const auto splits = result.row_splits.to_vector<std::int64_t>();
  const auto kept = capped_splits(splits, cap);
  std::vector<std::int64_t> rows;
  for (std::size_t batch = 0; batch + 1 < splits.size(); ++batch) {
    const std::int64_t count = kept[batch + 1] - kept[batch];
    for (std::int64_t i = 0; i < count; ++i) {
      rows.push_back(splits[batch] + i * (splits[batch + 1] - splits[batch]) / count);
    }
  }
  const Tensor chosen = Tensor::from_vector(rows, {kept.back()}, device);
  result.points = gather_rows(result.points, chosen);
  result.row_splits = Tensor::from_vector(kept, result.row_splits.shape(), device);
  if (result.features) result.features = gather_rows(*result.features, chosen);
  if (result.classes) result.classes = gather_rows(*result.classes, chosen);
}

}  // namespace

RaggedVoxels voxelize_ragged(const Tensor& points, const std::vector<double>& voxel_size,
                             const std::vector<double>& range_min,
                             const std::vector<double>& range_max,
                             const RaggedVoxelOptions& options) {
  constexpr std::string_view op = "voxelize";
  const Cloud cloud(op, op_stream(op, points), points, max_point_dims, options.row_splits);
  return visit_one_of<float, double>(points.dtype(), [&]<class Real>() {
    return list_voxels(cloud, bounded_grid<Real>(cloud, voxel_size, range_min, range_max), options);
  });
}

PooledPoints voxel_pooling(const Tensor& positions, const Tensor& features, double voxel_size,
                           PositionPooling position_pooling, FeaturePooling feature_pooling) {
  constexpr std::string_view op = "voxel_pooling";
  const Cloud cloud(op, op_stream(op, positions, features), positions, max_grid_dims);
  check_reducible(op, "features", features, cloud.points());
  const PoolingGrid grid(cloud, voxel_size);
  const bool picks_position = position_pooling == PositionPooling::nearest_neighbor;
  const bool picks_features = feature_pooling == FeaturePooling::nearest_neighbor;
  const Tensor nearest = picks_position || picks_features ? grid.nearest_points() : Tensor();
  const Pooling pooling = feature_pooling == FeaturePooling::max ? Pooling::max : Pooling::average;
  return {picks_position ? gather_rows(positions, nearest)
          : position_pooling == PositionPooling::center
              ? grid.centres()
              : grid.reduce(positions, Pooling::average).values,
          picks_features ? gather_rows(features, nearest) : grid.reduce(features, pooling).values};
}

Tensor voxel_pooling_grad(const Tensor& positions, const Tensor& features, double voxel_size,
                          const Tensor& gradient, FeaturePooling feature_pooling) {
  constexpr std::string_view op = "voxel_pooling_grad";
  const Cloud cloud(op, op_stream(op, positions, features, gradient), positions, max_grid_dims);
  check_reducible(op, "features", features, cloud.points());
  const PoolingGrid grid(cloud, voxel_size);
  check_floats(op, "a gradient", gradient, with_rows(features.shape(), grid.voxels()),
               "the pooled features'");
  if (feature_pooling == FeaturePooling::average) return grid.share_out(gradient);
  if (feature_pooling == FeaturePooling::max) {
    return segment_max_grad(gradient, grid.reduce(features, Pooling::max).indices, cloud.points());
  }
  return scatter_add(gradient, grid.nearest_points(), cloud.points());
}

SubsampledPoints grid_subsample(const Tensor& points, double voxel_size,
                                const SubsampleOptions& options) {
  constexpr std::string_view op = "grid_subsample";
  const Stream& stream = op_stream(op, points, options.features, options.classes);
  const Cloud cloud(op, stream, points, max_grid_dims, options.row_splits);
  const std::int64_t cap = checked_cap(op, "max_points", options.max_points);
  if (options.features) check_reducible(op, "features", *options.features, cloud.points());
  Tensor classes;
  if (options.classes) {
    check_shape(op, "classes", *options.classes, {cloud.points()}, "[points]");
    classes = integer_list(op, "the array of classes", stream, *options.classes);
  }

  const CellGroups groups = visit_one_of<float, double>(
      points.dtype(), [&]<class Real>() { return group_from_corners<Real>(cloud, voxel_size); });
  const Segments segments = segments_of(groups);
  const auto average = [&](const Tensor& values) {
    return reduce_segments(stream, values, segments, Pooling::average).values;
  };
  SubsampledPoints result{average(points), cloud.batch_splits(groups), {}, {}};
  if (options.features) result.features = average(*options.features);
  if (options.classes) {
    result.classes =
        gather_rows(*options.classes, points_of_commonest_class(stream, classes, groups, segments));
  }
  thin_out(result, cap);
  return result;
}

}  // namespace pumice::sparse
