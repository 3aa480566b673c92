#pragma once

// Which part of the plane a picture shows.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <pumice/io/point_cloud.hpp>
#include <pumice/views.hpp>

#include "io/picture/image.hpp"

namespace pumice::detail {

using Position = std::array<double, 3>;

/// Calls `visit(row, position)` for each point whose x, y and z are finite.
template <class Visit>
void for_each_finite_position(const PointCloud& cloud, const Visit& visit) {
  constexpr std::int64_t block = 1 << 14;
  for (std::int64_t first = 0; first < cloud.size(); first += block) {
    const auto values = [&](const char* axis) {
      return slice(cloud.at(axis), 0, first, first + block).to_vector<double>();
    };
    const std::array xyz{values("x"), values("y"), values("z")};
    for (std::int64_t i = 0; i < std::ssize(xyz[0]); ++i) {
      const Position position{xyz[0][i], xyz[1][i], xyz[2][i]};
      if (std::ranges::all_of(position, [](double v) { return std::isfinite(v); })) {
        visit(first + i, position);
      }
    }
  }
}

/// A view from above, with x to the right and y up.
struct Frame {
  int width = 0;
  int height = 0;
  Position centre{};
  double pixels_per_unit = 1;

  Spot spot_of(double x, double y) const {
    return {width / 2.0 + (x - centre[0]) * pixels_per_unit,
            height / 2.0 - (y - centre[1]) * pixels_per_unit};
  }
};

/// Frames a cloud from a sample of its points, which does not depend on how it is cut into pieces.
class FrameFinder {
 public:
  void add(const PointCloud& piece);
  /// Makes sure that the frame holds this place.
  void include(double x, double y);
  /// It leaves out strays that would shrink the rest: one point in a thousand at most on each side.
  Frame frame() const;

 private:
  struct Range {
    double low = std::numeric_limits<double>::infinity();
    double high = -std::numeric_limits<double>::infinity();

    void include(double value) { *this = {std::min(low, value), std::max(high, value)}; }
  };

  Range framed_range(int axis) const;

  std::vector<Position> sample_;
  /// The sample holds each point whose number is a multiple of this.
  std::int64_t step_ = 1;
  std::int64_t points_ = 0;
  std::array<Range, 3> bounds_;
  std::array<Range, 3> required_;
};

}  // namespace pumice::detail
