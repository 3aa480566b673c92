#pragma once

#include <array>
#include <cmath>

#include <pumice/boxes.hpp>

#include "io/picture/picture.hpp"

namespace pumice::detail {

/// It skips the palette's first two colours, which are those of ground and plants.
inline Color box_color(int index) { return class_color(index + 2); }

/// A box from above, in the cloud's units.
struct Outline {
  Outline(const pumice::Box& box, double unit_metres) : color(box_color(box.class_index)) {
    const double cosine = std::cos(box.yaw);
    const double sine = std::sin(box.yaw);
    for (int i = 0; i < 4; ++i) {
      const double along = (i < 2 ? 0.5 : -0.5) * box.length;
      const double across = (i % 3 == 0 ? 0.5 : -0.5) * box.width;
      corners[i] = {(box.x + along * cosine - across * sine) / unit_metres,
                    (box.y + along * sine + across * cosine) / unit_metres};
    }
  }

  /// Draws the sides, and a line from the centre to the front.
  void draw(Image& image, const Frame& frame) const {
    std::array<Segment, 5> lines;
    for (int i = 0; i < 4; ++i) {
      const Spot corner = frame.spot_of(corners[i][0], corners[i][1]);
      if (!std::isfinite(corner.x + corner.y)) return;
      lines[i].from = lines[(i + 3) % 4].to = corner;
    }
    const auto between = [&](int a, int b) {
      return Spot{(lines[a].from.x + lines[b].from.x) / 2, (lines[a].from.y + lines[b].from.y) / 2};
    };
    lines[4] = {between(0, 2), between(0, 1)};
    image.stroke(lines, 2, color);
  }

  /// The two at the front come first.
  std::array<std::array<double, 2>, 4> corners{};
  Color color;
};

}  // namespace pumice::detail
