#pragma once

#include <cmath>

#include "model/points.hpp"
#include "sparse/voxel_grid.hpp"
#include "survey/receptive_field.hpp"

namespace pumice::detail {

/// A point whose values are all finite. In a spill, the model's point channels follow it.
struct SpilledPoint {
  /// Its row in the input, or -1 for a neighbour's point, which gets no score.
  std::int64_t row = 0;
  std::array<double, 3> position{};
  Voxel voxel{};
};

/// Finds the voxels of single points, for a model that can run in tiles.
class PointPlacer {
 public:
  explicit PointPlacer(const ModelFile& model);

  /// Returns whether the grid holds the point.
  bool set_voxel(SpilledPoint& point) const {
    bool is_inside = true;
    for (int column = 0; column < 3; ++column) {
      const int axis = axes_[column];
      const std::int64_t cell = grid_.cell_of(point.position[axis], axis);
      is_inside &= grid_.holds(cell, axis);
      point.voxel[column] = static_cast<std::int32_t>(cell);
    }
    return is_inside;
  }

 private:
  VoxelGrid<double> grid_;
  std::array<int, 3> axes_{};
};

/// The points of a piece of a file that take part in a run, after the recipe's first steps.
class UsablePoints {
 public:
  UsablePoints(const ModelFile& model, DType dtype, const PointCloud& piece, std::string_view units,
               std::int64_t first_row);

  /// The piece's, usable or not.
  std::int64_t rows() const { return positions_.shape(0); }
  const LeftOut& left_out() const { return left_out_; }

  /// Calls `sink(point, channels)` for the usable ones among these rows. Threads may share it.
  template <class Sink>
  void for_each(std::int64_t begin, std::int64_t end, const Sink& sink) const {
    const std::int64_t channels = features_.shape(1);
    const auto* position = positions_.data<double>() + 3 * begin;
    const auto* values = features_.data<float>() + channels * begin;
    for (std::int64_t row = begin; row < end; ++row, position += 3, values += channels) {
      if (std::isnan(position[0])) continue;
      SpilledPoint point{first_row_ + row, {position[0], position[1], position[2]}};
      if (!placer_.set_voxel(point)) refuse(point);
      sink(point, values);
    }
  }

 private:
  [[noreturn]] void refuse(const SpilledPoint& point) const;

  const ModelFile& model_;
  PointPlacer placer_;
  std::int64_t first_row_;
  Tensor positions_;
  Tensor features_;
  LeftOut left_out_;
};

}  // namespace pumice::detail
