#include "io/point_order.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include <pumice/views.hpp>

namespace pumice::detail {
namespace {

using Point = std::array<double, 3>;
using Points = std::vector<Point>;

constexpr std::array axis_names{"x", "y", "z"};

/// A coordinate that is not finite becomes infinite, so that points can be compared and sorted.
Points as_points(std::span<const double> values) {
  Points points(values.size() / 3);
  for (std::size_t i = 0; i < 3 * points.size(); ++i) {
    points[i / 3][i % 3] = std::isfinite(values[i]) ? values[i] : HUGE_VAL;
  }
  return points;
}

double dot(const Point& a, const Point& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Point minus(const Point& a, const Point& b, double times = 1) {
  return {a[0] - times * b[0], a[1] - times * b[1], a[2] - times * b[2]};
}

bool is_missing(const Point& point) { return std::ranges::count(point, HUGE_VAL) > 0; }

Points::const_iterator farthest(const Points& points) {
  return std::ranges::max_element(points, {}, [](const Point& p) { return dot(p, p); });
}

double reach(const Points& points) { return std::sqrt(dot(*farthest(points), *farthest(points))); }

int count_changed_axes(const Points& before, const Points& after) {
  int count = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const auto coordinate = [&](const Point& point) { return point[axis]; };
    count += std::ranges::equal(before, after, {}, coordinate, coordinate) ? 0 : 1;
  }
  return count;
}

bool are_same_points(Points before, Points after) {
  std::ranges::sort(before);
  std::ranges::sort(after);
  return before == after;
}

/// Takes one direction after another out of `before`, and its image out of `after`. An affine map
/// leaves nothing of `after` but rounding, whose relative size is `epsilon`.
bool is_affine_image(Points before, Points after, double epsilon) {
  if (!std::ranges::equal(before, after, {}, is_missing, is_missing)) return false;
  std::erase_if(before, is_missing);
  std::erase_if(after, is_missing);
  if (before.empty()) return true;
  const double rounding = 8 * epsilon * reach(after);
  for (Points* points : {&before, &after}) {
    const Point origin = points->front();
    for (Point& point : *points) point = minus(point, origin);
  }
  const double size = reach(before);
  const double tolerance = rounding + 1e-5 * reach(after);
  if (size > 0 && reach(after) == 0) return false;
  const auto is_near = [&](const Point& a, const Point& b) {
    return dot(minus(a, b), minus(a, b)) <= tolerance * tolerance;
  };
  if (std::ranges::equal(before, after, is_near)) return true;

  std::size_t anchors = 1;
  for (; anchors < 4 && reach(before) > 1e-9 * size; ++anchors) {
    const auto anchor = farthest(before) - before.cbegin();
    const Point direction = before[anchor];
    const Point image = after[anchor];
    for (std::size_t i = 0; i < before.size(); ++i) {
      const double share = dot(before[i], direction) / dot(direction, direction);
      before[i] = minus(before[i], direction, share);
      after[i] = minus(after[i], image, share);
    }
  }
  // Some map takes the anchors anywhere, so only further points can bear it out.
  return before.size() > anchors && reach(after) <= tolerance;
}

}  // namespace

PointOrder record_order(const PointCloud& cloud, std::int64_t step) {
  const std::int64_t count = (cloud.size() + step - 1) / step;
  PointOrder order{step, std::vector<double>(3 * count)};
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor values =
        slice(cloud.at(axis_names[axis]), 0, {}, {}, step).astype(DType::float64).contiguous();
    const double* first = values.data<double>();
    for (std::int64_t i = 0; i < count; ++i) order.positions[3 * i + axis] = first[i];
  }
  return order;
}

bool keeps_order(const PointCloud& cloud, const PointOrder& order) {
  if (order.positions.empty() || order.step < 1) return true;
  Points before = as_points(order.positions);
  Points after = as_points(record_order(cloud, order.step).positions);
  if (before.size() != after.size()) return false;
  const int changed_axes = count_changed_axes(before, after);
  if (changed_axes == 0) return true;
  if (are_same_points(before, after)) return false;
  if (changed_axes == 1) return true;
  const bool is_single = std::ranges::any_of(
      axis_names, [&](const char* axis) { return cloud.at(axis).dtype() == DType::float32; });
  return is_affine_image(
      std::move(before), std::move(after),
      is_single ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon());
}

}  // namespace pumice::detail
