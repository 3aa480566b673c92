#pragma once

// The overlap of rotated boxes, as seen from above.

#include <cstdint>

#include "core/formulas/formula.hpp"
#include "core/integer_math.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

struct Point2 {
  float x;
  float y;
};

/// A box's rectangle on the ground.
struct alignas(16) Footprint {
  float x;
  float y;
  /// Of the circle through its corners.
  float radius;
  float half_length;
  float half_width;
  float cos_yaw;
  float sin_yaw;

  /// `box` is x, y, z, length, width, height and yaw. A negative size counts as 0.
  PUMICE_HD static Footprint of(const float* box) {
    const float half_length = greater(box[3], 0.0F) / 2;
    const float half_width = greater(box[4], 0.0F) / 2;
    const float radius = math::sqrt(half_length * half_length + half_width * half_width);
    return {box[0], box[1], radius, half_length, half_width, math::cos(box[6]), math::sin(box[6])};
  }

  PUMICE_HD float area() const { return 4 * half_length * half_width; }

  /// In its own frame. The numbers 0 to 3 go round it.
  PUMICE_HD Point2 corner(int number) const {
    return {((number + 1) & 2) != 0 ? -half_length : half_length,
            (number & 2) != 0 ? -half_width : half_width};
  }
  PUMICE_HD bool holds(Point2 in_own_frame, float margin) const {
    return math::fabs(in_own_frame.x) <= half_length + margin &&
           math::fabs(in_own_frame.y) <= half_width + margin;
  }
};

/// False for most pairs that do not overlap, and for any with a NaN.
PUMICE_HD inline bool may_overlap(const Footprint& a, const Footprint& b, float margin) {
  const float reach = a.radius + b.radius + 2 * margin;
  return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) <= reach * reach;
}

/// The vertices of a convex polygon, which are collected in any order.
class ConvexPolygon {
 public:
  PUMICE_HD void add(Point2 vertex) { vertices_[count_++] = vertex; }

  PUMICE_HD float area() {
    if (count_ < 3) return 0;
    sort_round_centre();
    float twice = 0;
    Point2 last = vertices_[count_ - 1];
    for (int i = 0; i < count_; last = vertices_[i++]) {
      twice += last.x * vertices_[i].y - last.y * vertices_[i].x;
    }
    return math::fabs(twice) / 2;
  }

 private:
  /// The corners of two rectangles, and a crossing for each pair of their edges.
  static constexpr int most_vertices = 24;

  /// Also moves the centre to the origin.
  PUMICE_HD void sort_round_centre() {
    Point2 sum{0, 0};
    for (int i = 0; i < count_; ++i) sum = {sum.x + vertices_[i].x, sum.y + vertices_[i].y};
    const Point2 centre{sum.x / static_cast<float>(count_), sum.y / static_cast<float>(count_)};
    float turns[most_vertices];
    for (int i = 0; i < count_; ++i) {
      const Point2 vertex{vertices_[i].x - centre.x, vertices_[i].y - centre.y};
      // This grows with the angle, and needs no arctangent.
      const float slope = vertex.x / greater(math::fabs(vertex.x) + math::fabs(vertex.y), 1e-30F);
      const float turn = vertex.y < 0 ? slope - 1 : 1 - slope;
      int place = i;
      for (; place > 0 && turns[place - 1] > turn; --place) {
        turns[place] = turns[place - 1];
        vertices_[place] = vertices_[place - 1];
      }
      turns[place] = turn;
      vertices_[place] = vertex;
    }
  }

  Point2 vertices_[most_vertices];
  int count_ = 0;
};

/// It is 0 if a box has no area or is not finite. A corner within `margin` of the other box counts
/// as inside it.
PUMICE_HD inline float shared_area(const Footprint& a, const Footprint& b, float margin) {
  const float areas = a.area() + b.area();
  if (!math::isfinite(areas) || a.area() <= 0 || b.area() <= 0) return 0;
  // Rounding must not lose a corner that lies on the other box's edge.
  margin += 2e-6F * (a.radius + b.radius);
  // All that follows is in the frame of `a`, where its edges lie along the axes.
  const Point2 centre{(b.x - a.x) * a.cos_yaw + (b.y - a.y) * a.sin_yaw,
                      (b.y - a.y) * a.cos_yaw - (b.x - a.x) * a.sin_yaw};
  const float cos = b.cos_yaw * a.cos_yaw + b.sin_yaw * a.sin_yaw;
  const float sin = b.sin_yaw * a.cos_yaw - b.cos_yaw * a.sin_yaw;
  const auto corner_of_b = [&](int number) {
    const Point2 own = b.corner(number);
    return Point2{centre.x + (own.x * cos - own.y * sin), centre.y + (own.x * sin + own.y * cos)};
  };
  ConvexPolygon shared;
  for (int number = 0; number < 4; ++number) {
    const Point2 own = a.corner(number);
    const Point2 offset{own.x - centre.x, own.y - centre.y};
    if (b.holds({offset.x * cos + offset.y * sin, offset.y * cos - offset.x * sin}, margin)) {
      shared.add(own);
    }
    const Point2 from = corner_of_b(number);
    const Point2 to = corner_of_b(number + 1);
    if (a.holds(from, margin)) shared.add(from);
    for (int side = -1; side <= 1; side += 2) {
      if (const float x = static_cast<float>(side) * a.half_length; (from.x < x) != (to.x < x)) {
        const float y = from.y + (to.y - from.y) * ((x - from.x) / (to.x - from.x));
        if (math::fabs(y) <= a.half_width) shared.add({x, y});
      }
      if (const float y = static_cast<float>(side) * a.half_width; (from.y < y) != (to.y < y)) {
        const float x = from.x + (to.x - from.x) * ((y - from.y) / (to.y - from.y));
        if (math::fabs(x) <= a.half_length) shared.add({x, y});
      }
    }
  }
  return lesser(shared.area(), areas / 2);
}

/// The shared area over the united one.
PUMICE_HD inline float rotated_iou(const Footprint& a, const Footprint& b, float margin) {
  const float shared = shared_area(a, b, margin);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// The columns of a box. All but the first are Open3D's, whose ground is the plane of x and z, and
/// whose angles turn the other way.
enum class BoxLayout : std::uint8_t {
  lidar,    ///< x, y, z, length, width, height and yaw.
  flat,     ///< x, z, the sizes along them, and the angle.
  corners,  ///< The least x and z, the greatest x and z, and the angle.
  camera,   ///< x, the greatest y, z, the sizes along x, y and z, and the angle.
  region,   ///< x, the greatest y, z, the sizes along y, z and x, and the angle.
};

inline int columns_of(BoxLayout layout) {
  return layout == BoxLayout::flat || layout == BoxLayout::corners ? 5 : 7;
}

/// Item: a box.
struct MakeFootprints {
  static constexpr int cost = 60;
  RowArray<const float> boxes;
  BoxLayout layout;
  Footprint* footprints;

  PUMICE_HD void operator()(std::int64_t i) const { footprints[i] = footprint_of(boxes[i]); }

  PUMICE_HD Footprint footprint_of(const float* box) const {
    const auto turned = [](float x, float z, float length, float width, float angle) {
      const float as_lidar[] = {x, z, 0, length, width, 0, -angle};
      return Footprint::of(as_lidar);
    };
    switch (layout) {
      case BoxLayout::lidar: break;
      case BoxLayout::flat: return turned(box[0], box[1], box[2], box[3], box[4]);
      case BoxLayout::corners:
        return turned((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0],
                      box[3] - box[1], box[4]);
      case BoxLayout::camera: return turned(box[0], box[2], box[3], box[5], box[6]);
      case BoxLayout::region: return turned(box[0], box[2], box[5], box[4], box[6]);
    }
    return Footprint::of(box);
  }
};

/// Item: a pair of boxes, of which the second varies fastest.
struct MeasureOverlaps {
  static constexpr int cost = 30;
  const Footprint* first;
  const Footprint* second;
  std::int64_t second_count;
  /// The boxes in the `camera` layout, to compare volumes. Null to compare footprints.
  RowArray<const float> first_solids;
  RowArray<const float> second_solids;
  float* ious;

  PUMICE_HD void operator()(std::int64_t pair) const {
    const std::int64_t row = pair / second_count;
    const std::int64_t column = pair % second_count;
    ious[pair] = may_overlap(first[row], second[column], 0) ? iou(row, column) : 0;
  }

  PUMICE_HD float iou(std::int64_t row, std::int64_t column) const {
    const Footprint a = first[row];
    const Footprint b = second[column];
    if (first_solids.values == nullptr) return rotated_iou(a, b, 0);
    const float* p = first_solids[row];
    const float* q = second_solids[column];
    // Measured from the first box's bottom, so that equal boxes share exactly their height.
    const float drop = q[1] - p[1];
    const float height = lesser(drop, 0.0F) - greater(drop - q[4], -p[4]);
    const float volumes = a.area() * p[4] + b.area() * q[4];
    if (!(height > 0) || !math::isfinite(volumes)) return 0;
    const float shared = lesser(shared_area(a, b, 0) * height, volumes / 2);
    return shared > 0 ? shared / (volumes - shared) : 0;
  }
};

}  // namespace pumice::detail
