#include "io/picture/image.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pumice::detail {
namespace {

double distance_to(const Segment& segment, double x, double y) {
  const auto [from, to] = segment;
  const Spot along{to.x - from.x, to.y - from.y};
  const Spot offset{x - from.x, y - from.y};
  const double squared = along.x * along.x + along.y * along.y;
  const double share =
      squared > 0 ? std::clamp((offset.x * along.x + offset.y * along.y) / squared, 0.0, 1.0) : 0;
  return std::hypot(offset.x - share * along.x, offset.y - share * along.y);
}

/// The pixels of an axis from `a` to `b`, in either order, and those within `reach` of them.
std::pair<int, int> pixels_near(double a, double b, double reach, int size) {
  const auto pixel = [&](double at) { return static_cast<int>(std::clamp<double>(at, 0, size)); };
  return {pixel(std::min(a, b) - reach), pixel(std::max(a, b) + reach + 1)};
}

/// The columns of the row at `y` that may lie within `reach` of the segment.
std::pair<int, int> columns_near(const Segment& segment, double y, double reach, int width) {
  const auto [from, to] = segment;
  if (y < std::min(from.y, to.y) - reach || y > std::max(from.y, to.y) + reach) return {};
  if (from.y == to.y) return pixels_near(from.x, to.x, reach, width);
  const auto x_at = [&](double level) {
    return std::lerp(from.x, to.x, std::clamp((level - from.y) / (to.y - from.y), 0.0, 1.0));
  };
  return pixels_near(x_at(y - reach), x_at(y + reach), reach, width);
}

}  // namespace

Image::Image(int width, int height, Color background)
    : width_(width), height_(height), bytes_(std::size_t{3} * width * height) {
  fill(0, 0, width, height, background);
}

void Image::blend(int x, int y, Color color, float share) {
  if (x < 0 || x >= width_ || y < 0 || y >= height_) return;
  std::uint8_t* byte = &bytes_[3 * (static_cast<std::size_t>(y) * width_ + x)];
  for (int shift = 16; shift >= 0; shift -= 8, ++byte) {
    const int change = static_cast<int>(color >> shift & 0xff) - *byte;
    *byte += static_cast<int>(share * static_cast<float>(change));
  }
}

void Image::fill(int left, int top, int width, int height, Color color) {
  for (int y = top; y < top + height; ++y) {
    for (int x = left; x < left + width; ++x) blend(x, y, color);
  }
}

void Image::paste(const Image& image, int left, int top) {
  const std::uint8_t* byte = image.bytes();
  for (int y = 0; y < image.height(); ++y) {
    for (int x = 0; x < image.width(); ++x, byte += 3) {
      blend(left + x, top + y, byte[0] << 16 | byte[1] << 8 | byte[2]);
    }
  }
}

void Image::stroke(std::span<const Segment> segments, double thickness, Color color) {
  // A pixel whose centre is this far from the figure is just untouched.
  const double reach = thickness / 2 + 0.5;
  std::vector<float> shares(width_);
  for (int y = 0; y < height_; ++y) {
    int first = width_;
    int last = 0;
    for (const Segment& segment : segments) {
      const auto [begin, end] = columns_near(segment, y + 0.5, reach, width_);
      for (int x = begin; x < end; ++x) {
        const double share = std::clamp(reach - distance_to(segment, x + 0.5, y + 0.5), 0.0, 1.0);
        shares[x] = std::max(shares[x], static_cast<float>(share));
        first = std::min(first, x);
        last = std::max(last, x);
      }
    }
    for (int x = first; x <= last; ++x) blend(x, y, color, std::exchange(shares[x], 0.0F));
  }
}

}  // namespace pumice::detail
