#pragma once

// Points in voxels, with Open3D's arithmetic, so that one on a boundary falls on the same side.

#include "core/formulas/formula.hpp"
#include "kernels/geometry/voxels.hpp"

namespace pumice::detail {

inline constexpr int max_point_dims = 8;

/// Where an axis lies in a cell. There are too few columns for every axis, so several may share
/// one, as its digits.
struct AxisPlace {
  int column = 0;
  std::int32_t weight = 1;
};

template <class Real>
struct PointGrid {
  struct Axis {
    Real origin = 0;
    /// A voxel's size if the grid `divides`, and otherwise its reciprocal.
    Real scale = 1;
    /// Points outside these are dropped.
    Real low = std::numeric_limits<Real>::lowest();
    Real high = std::numeric_limits<Real>::max();
    AxisPlace place{};
  };

  Axis axes[max_point_dims];
  int dims;
  bool divides = false;
  /// [batches, dims]. Unless it is null, it takes the place of the axes' origins.
  const Real* batch_origins = nullptr;

  PUMICE_HD Real cell_of(Real position, std::int64_t batch, int axis) const {
    const Axis& own = axes[axis];
    const Real origin = batch_origins != nullptr ? batch_origins[batch * dims + axis] : own.origin;
    return divides ? (position - origin) / own.scale : (position - origin) * own.scale;
  }
};

/// Item: a point. One outside the grid's range gets no cell. One whose cell does not fit in int32
/// is also rejected.
template <class Real>
struct FindPointCells {
  BatchedPoints<Real> points;
  PointGrid<Real> grid;
  CellArray cells;
  CellSummary* summary;

  PUMICE_HD void operator()(std::int64_t point) const {
    constexpr auto limit = static_cast<Real>(std::int64_t{1} << 31);
    const std::int64_t batch = points.batch_of(point);
    std::int32_t* cell = cells.values + point * cells.columns;
    cells.store(point, Cell{});
    bool is_inside = true;
    bool all_fit = true;
    for (int axis = 0; axis < grid.dims; ++axis) {
      const auto& own = grid.axes[axis];
      const Real position = points.positions[point][axis];
      const Real scaled = grid.cell_of(position, batch, axis);
      const bool fits = scaled >= -limit && scaled < limit;
      is_inside &= position >= own.low && position <= own.high;
      all_fit &= fits;
      if (!is_inside || !fits) continue;
      const auto truncated = static_cast<std::int32_t>(scaled);
      const std::int32_t below = truncated - (static_cast<Real>(truncated) > scaled ? 1 : 0);
      cell[own.place.column] += below * own.place.weight;
    }
    if (is_inside && !all_fit) summary->reject(point);
    cell[0] = is_inside && all_fit ? static_cast<std::int32_t>(batch) : no_batch;
  }
};

/// Sorted voxels, of which each batch keeps its first few.
struct CappedVoxels {
  CellArray cells;
  const std::int32_t* starts;
  /// [batches + 1]: where each batch starts among all voxels, and among those that are kept.
  const std::int64_t* batch_splits;
  const std::int64_t* kept_splits;

  /// Its row among those that are kept, or -1.
  PUMICE_HD std::int64_t row_of(std::int64_t voxel) const {
    const std::int32_t batch = cells.values[voxel * cells.columns];
    const std::int64_t row = kept_splits[batch] + (voxel - batch_splits[batch]);
    return row < kept_splits[batch + 1] ? row : -1;
  }
};

/// Item: a voxel. If it is kept, writes its coordinates and the number of points that it keeps.
struct KeepVoxels {
  CappedVoxels voxels;
  AxisPlace places[max_point_dims];
  int dims;
  std::int32_t max_points;
  RowArray<std::int32_t> coordinates;
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    const std::int64_t row = voxels.row_of(voxel);
    if (row < 0) return;
    counts[row] = lesser(voxels.starts[voxel + 1] - voxels.starts[voxel], max_points);
    std::int32_t rest = 0;
    for (int axis = dims - 1, column = 0; axis >= 0; column = places[axis--].column) {
      const AxisPlace place = places[axis];
      if (place.column != column)
        rest = voxels.cells.values[voxel * voxels.cells.columns + place.column];
      const std::int32_t digit = place.weight == 1 ? rest : rest / place.weight;
      coordinates[row][axis] = digit;
      rest -= digit * place.weight;
    }
  }
};

/// Item: a sorted position. Lists its point if that is kept.
struct ListKeptPoints {
  CappedVoxels voxels;
  const std::int32_t* order;
  const std::int32_t* voxel_of_point;
  const std::int64_t* row_splits;
  std::int64_t* indices;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int32_t voxel = voxel_of_point[order[i]];
    const std::int64_t row = voxel >= 0 ? voxels.row_of(voxel) : -1;
    if (row < 0) return;
    const std::int64_t place = row_splits[row] + (i - voxels.starts[voxel]);
    if (place < row_splits[row + 1]) indices[place] = order[i];
  }
};

/// Item: a position among points sorted by voxel and then by class. Counts the earlier ones of its
/// voxel that have its class.
struct CountEqualClasses {
  const std::int64_t* classes;
  const std::int32_t* voxels;
  const std::int64_t* splits;
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int64_t first = voxels[i] >= 0 ? splits[voxels[i]] : i;
    const std::int64_t lower = count_below(classes + first, i - first, classes[i]);
    counts[i] = static_cast<std::int32_t>(i - first - lower);
  }
};

}  // namespace pumice::detail
