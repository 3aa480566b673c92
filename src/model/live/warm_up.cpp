#include "model/live/warm_up.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>

namespace pumice::detail {
namespace {

/// As wide as any usual sensor's point.
constexpr std::int64_t least_columns = 8;

/// The positions along an axis that the recipe keeps, up to `voxels` of them.
std::pair<double, double> kept_span(const Recipe& recipe, int axis, double voxels) {
  const VoxelRecipe& grid = recipe.voxels;
  const double size = grid.size.at(axis);
  double low = grid.origin.empty() ? 0 : grid.origin.at(axis);
  if (grid.extent.empty()) {
    low -= voxels * size / 2;
  } else {
    voxels = std::min<double>(voxels, grid.extent.at(axis));
  }
  double length = voxels * size;
  for (const PositionStep& step : std::views::reverse(recipe.before)) {
    if (step.kind == PositionStep::Kind::scale) {
      low = std::min(low / step.factor[axis], (low + length) / step.factor[axis]);
      length /= std::abs(step.factor[axis]);
    } else if (step.kind != PositionStep::Kind::center) {
      length = std::min(length, step.high[axis] - step.low[axis]);
      low = std::max(step.low[axis], std::min(low, step.high[axis] - length));
    }
  }
  return {low, length};
}

}  // namespace

WarmUpFrame::WarmUpFrame(const ModelFile& model, std::int64_t points, double spacing) {
  const auto add_field = [&](std::string_view name) {
    fields_.push_back({name, std::ssize(fields_) * std::int64_t{sizeof(double)}, DType::float64});
  };
  for (const char* axis : {"x", "y", "z"}) add_field(axis);
  for (const PointChannel& channel : model.features.point_channels) {
    if (!channel.field.empty()) add_field(channel.field);
  }
  columns_ = std::max(std::ssize(fields_), least_columns);
  values_.resize(points * columns_);

  std::minstd_rand random;
  for (double& value : values_) value = static_cast<double>(random()) * 0x1p-31;
  for (int axis = 0; axis < 3; ++axis) {
    const auto [low, length] = kept_span(model.recipe, axis, spacing * std::cbrt(points));
    for (std::int64_t point = 0; point < points; ++point) {
      double& value = values_[point * columns_ + axis];
      value = low + value * length;
    }
  }
}

Frame WarmUpFrame::frame() const {
  return {.data = std::as_bytes(std::span(values_)),
          .fields = fields_,
          .point_step = columns_ * std::int64_t{sizeof(double)},
          .width = std::ssize(values_) / columns_};
}

}  // namespace pumice::detail
