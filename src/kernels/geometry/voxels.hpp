#pragma once

#include "kernels/geometry/bounds.hpp"
#include "kernels/geometry/lists.hpp"
#include "kernels/geometry/points.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

/// Places positions in cells, computing in `Real`.
template <class Real>
struct VoxelGrid {
  Real size[max_grid_dims]{};
  Real origin[max_grid_dims]{};
  /// The first cell on every axis, and the last on each.
  std::int64_t lowest = 0;
  std::int64_t highest[max_grid_dims]{};
  /// Whether a position goes to the nearest cell, and a half to the even one. Otherwise it goes
  /// down.
  bool rounds_to_nearest = false;

  PUMICE_HD Real in_voxels(Real position, int axis) const {
    return (position - origin[axis]) / size[axis];
  }
  /// Never falls as the position rises. NaN gets the same cell as minus infinity.
  PUMICE_HD std::int64_t cell_of(Real position, int axis) const {
    constexpr auto limit = static_cast<Real>(std::int64_t{1} << 62);
    const Real scaled = lesser(limit, greater(-limit, in_voxels(position, axis)));
    const auto truncated = static_cast<std::int64_t>(scaled);
    const std::int64_t below = truncated - (static_cast<Real>(truncated) > scaled ? 1 : 0);
    if (!rounds_to_nearest) return below;
    const Real twice_rest = 2 * (scaled - static_cast<Real>(below));
    return below + (twice_rest > 1 || (twice_rest == 1 && below % 2 != 0) ? 1 : 0);
  }
  PUMICE_HD bool holds(std::int64_t cell, int axis) const {
    return cell >= lowest && cell <= highest[axis];
  }
};

/// Positions [points, dims]. Either each point has its `batch`, or the `batches` start at `splits`.
/// With both null, there is one batch.
template <class Position>
struct BatchedPoints {
  RowArray<const Position> positions;
  const std::int64_t* batch = nullptr;
  const std::int64_t* splits = nullptr;
  std::int64_t batches = 1;

  PUMICE_HD std::int64_t batch_of(std::int64_t point) const {
    if (splits != nullptr) return count_below(splits, batches, point + 1) - 1;
    return batch != nullptr ? batch[point] : 0;
  }
};

/// Item: a point. One that is not finite gets no cell. Nor does one outside the grid, which is also
/// rejected unless `drops_outside`. A cell keeps the low 32 bits of each coordinate.
template <class Position, class Real>
struct QuantizePoints {
  static constexpr int cost = 40;
  BatchedPoints<Position> points;
  VoxelGrid<Real> grid;
  bool drops_outside;
  CellArray cells;
  CellSummary* summary;

  PUMICE_HD void operator()(std::int64_t point) const {
    const std::int64_t batch = points.batch_of(point);
    Cell cell{{static_cast<std::int32_t>(batch)}};
    const bool batch_fits = batch >= 0 && batch == cell.column[0];
    bool is_finite = true;
    bool is_inside = true;
    for (int axis = 0; axis < max_grid_dims; ++axis) {
      if (axis + 1 >= cells.columns) continue;
      const Position position = points.positions[point][axis];
      const std::int64_t index = grid.cell_of(static_cast<Real>(position), axis);
      is_finite &= is_finite_number(position);
      is_inside &= grid.holds(index, axis);
      cell.column[axis + 1] = static_cast<std::int32_t>(index);
    }
    if (!(is_finite && batch_fits && is_inside)) {
      if (is_finite && !(batch_fits && drops_outside)) summary->reject(point);
      cell.column[0] = no_batch;
    }
    cells.store(point, cell);
  }
};

/// Item: a sorted position. The last that has a cell writes the numbers of voxels and of points.
struct CountVoxels {
  static constexpr int cost = 5;
  CellArray cells;
  std::int64_t rows;
  const std::int32_t* order;
  const std::int32_t* groups_so_far;
  PointCounts* counts;

  PUMICE_HD void operator()(std::int64_t i) const {
    if (groups_so_far[i] != groups_so_far[rows - 1] || !cells.has_cell(order[i])) return;
    if (i + 1 < rows && cells.has_cell(order[i + 1])) return;
    counts->voxels = groups_so_far[i];
    counts->placed = static_cast<std::int32_t>(i + 1);
  }
};

/// Each voxel's cell, and its points: those from `order[starts[voxel]]` up to `order[ends[voxel]]`.
struct VoxelPoints {
  CellArray cells;
  const std::int32_t* order;
  std::int32_t* starts;
  std::int32_t* ends;
};

/// Item: a voxel. Writes 1 for its first point.
struct MarkFirstPoints {
  static constexpr int cost = 10;
  VoxelPoints voxels;
  std::int32_t* marks;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    marks[voxels.order[voxels.starts[voxel]]] = 1;
  }
};

/// Item: a voxel. Writes 1 if it is among the first `rows` to appear, and otherwise 0.
struct MarkEarlyVoxels {
  static constexpr int cost = 15;
  VoxelPoints voxels;
  const std::int32_t* appeared;
  std::int64_t rows;
  std::int32_t* marks;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    marks[voxel] = appeared[voxels.order[voxels.starts[voxel]]] <= rows ? 1 : 0;
  }
};

/// Item: a voxel of `all`. Gives it its row among the `rows` that are kept, and caps its points.
struct SelectVoxels {
  static constexpr int cost = 40;
  VoxelPoints all;
  /// For each point, the number of voxels that have appeared so far. Null to keep the order.
  const std::int32_t* appeared;
  /// If it is not null, the kept voxels stay in their order, and this counts them up to each voxel.
  const std::int32_t* kept_so_far;
  std::int64_t rows;
  std::int64_t max_points;
  VoxelPoints kept;
  std::int32_t* point_rows;
  /// May be null.
  PointCounts* counts;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    const std::int32_t begin = all.starts[voxel];
    const std::int32_t end = all.ends[voxel];
    std::int32_t row =
        appeared != nullptr ? appeared[all.order[begin]] - 1 : static_cast<std::int32_t>(voxel);
    if (row < rows && kept_so_far != nullptr) row = kept_so_far[voxel] - 1;
    for (std::int32_t i = begin; i < end; ++i) point_rows[all.order[i]] = row < rows ? row : -1;
    if (row >= rows && counts != nullptr) kernel::atomic_add(&counts->capped, end - begin);
    if (row >= rows) return;
    kept.cells.store(row, all.cells.load(voxel));
    kept.starts[row] = begin;
    kept.ends[row] = end - begin > max_points ? begin + static_cast<std::int32_t>(max_points) : end;
  }
};

/// Item: a voxel. Each column becomes that of `source`, less `low`.
struct PlaceCells {
  static constexpr int cost = 10;
  CellArray cells;
  int source[max_columns];
  std::int32_t low[max_columns];
  CellArray placed;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    Cell cell{};
    for (int c = 0; c < max_columns; ++c) {
      if (c < cells.columns)
        cell.column[c] = cells.values[voxel * cells.columns + source[c]] - low[c];
    }
    placed.store(voxel, cell);
  }
};

/// Item: a voxel. Copies its points' features to the start of its list.
struct ListPoints {
  static constexpr int cost = 40;
  VoxelPoints voxels;
  RowArray<const float> features;
  std::int64_t channels;
  RowArray<float> lists;
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    float* next = lists[voxel];
    for (std::int32_t i = voxels.starts[voxel]; i < voxels.ends[voxel]; ++i) {
      for (int c = 0; c < channels; ++c) *next++ = features[voxels.order[i]][c];
    }
    counts[voxel] = voxels.ends[voxel] - voxels.starts[voxel];
  }
};

/// Item: a voxel. Sums in float64, so that the points' order hardly matters.
template <class Position>
struct AveragePoints {
  static constexpr int cost = 60;
  VoxelPoints voxels;
  RowArray<const Position> positions;
  RowArray<const float> features;
  VoxelGrid<double> grid;
  /// Of the `channels`, `offsets` starting at `first_offset` are offsets and the rest are features.
  int channels;
  int first_offset;
  int offsets;
  /// In `voxels.order`, the rows of these sums from earlier pieces come before the first point.
  RowArray<const double> earlier_sums;
  std::int32_t earlier_voxels;
  /// One of these is null. A row of sums ends with its number of points.
  RowArray<double> sums;
  RowArray<float> means;
  /// Only so many of a voxel's points count, from the first.
  std::int32_t max_points = INT32_MAX;

  PUMICE_HD void operator()(std::int64_t voxel) const {
    const std::int32_t* begin = voxels.order + voxels.starts[voxel];
    const std::int32_t* end = voxels.order + voxels.ends[voxel];
    const double* earlier = *begin < earlier_voxels ? earlier_sums[*begin++] : nullptr;
    const double earlier_count = earlier != nullptr ? earlier[channels] : 0;
    if (max_points < INT32_MAX) {
      end = begin + lesser<std::int64_t>(end - begin, max_points - static_cast<int>(earlier_count));
    }
    const double count = static_cast<double>(end - begin) + earlier_count;
    const double weight = 1 / count;
    const auto add_up = [&](int channel, const auto& term) {
      double sum = earlier != nullptr ? earlier[channel] : 0;
      for (const std::int32_t* row = begin; row < end; ++row) sum += term(*row - earlier_voxels);
      if (sums.values != nullptr) sums[voxel][channel] = sum;
      if (means.values != nullptr) means[voxel][channel] = static_cast<float>(sum * weight);
    };
    for (int axis = 0; axis < max_grid_dims; ++axis) {
      if (axis >= offsets) continue;
      add_up(first_offset + axis, [&](std::int32_t point) { return offset(point, voxel, axis); });
    }
    for (int c = 0; c < channels - offsets; ++c) {
      add_up(c < first_offset ? c : c + offsets,
             [&](std::int32_t point) { return features[point][c]; });
    }
    if (sums.values != nullptr) sums[voxel][channels] = count;
  }

  PUMICE_HD double offset(std::int32_t point, std::int64_t voxel, int axis) const {
    const double centre = voxels.cells.values[voxel * voxels.cells.columns + axis + 1] +
                          (grid.rounds_to_nearest ? 0 : 0.5);
    return grid.in_voxels(positions[point][axis], axis) - centre;
  }
};

/// Item: up to `words_per_item` neighbouring words of one point's row.
template <class Word>
struct SpreadRows {
  static constexpr int words_per_item = 8;
  static constexpr int cost = 30;
  RowArray<const Word> values;
  std::int64_t rows;
  std::int64_t words;
  const std::int32_t* point_rows;
  Word missing;
  Word* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t items_per_point = ceil_div(words, words_per_item);
    const std::int64_t point = item / items_per_point;
    const std::int64_t begin = (item - point * items_per_point) * words_per_item;
    const std::int32_t row = point_rows[point];
    const bool found = row >= 0 && row < rows;
    for (std::int64_t w = begin; w < lesser(words, begin + words_per_item); ++w) {
      out[point * words + w] = found ? values[row][w] : missing;
    }
  }
};

}  // namespace pumice::detail
