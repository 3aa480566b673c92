#include "survey/usable_points.hpp"

namespace pumice::detail {

PointPlacer::PointPlacer(const ModelFile& model) {
  check_recipe_allows_tiles(model);
  grid_ = grid_of<double>(model.recipe.voxels, 3);
  std::copy_n(model.recipe.voxels.axes.begin(), axes_.size(), axes_.begin());
}

UsablePoints::UsablePoints(const ModelFile& model, DType dtype, const PointCloud& piece,
                           std::string_view units, std::int64_t first_row)
    : model_(model), placer_(model), first_row_(first_row) {
  PreparedPoints prepared(model, piece, Device(), dtype, units);
  prepared.count(first_row);
  positions_ = prepared.positions.astype(DType::float64);
  features_ = prepared.features;
  left_out_ = prepared.left_out;
}

void UsablePoints::refuse(const SpilledPoint& point) const {
  fail(ErrorKind::value, out_of_range_message(model_.recipe.voxels, point.row, point.position));
}

}  // namespace pumice::detail
