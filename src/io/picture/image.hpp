#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pumice::detail {

/// 0xRRGGBB.
using Color = std::uint32_t;

/// A place in an image, in pixels from its top left corner.
struct Spot {
  double x = 0;
  double y = 0;
};

struct Segment {
  Spot from;
  Spot to;
};

/// Rows of red, green and blue bytes, from the top. What is drawn outside it is cut off.
class Image {
 public:
  Image(int width, int height, Color background);

  int width() const { return width_; }
  int height() const { return height_; }
  const std::uint8_t* bytes() const { return bytes_.data(); }

  /// Mixes in the colour by `share`, from 0 to 1.
  void blend(int x, int y, Color color, float share = 1);
  void fill(int left, int top, int width, int height, Color color);
  void paste(const Image& image, int left, int top);
  /// Draws one smooth figure, with round ends and joints.
  void stroke(std::span<const Segment> segments, double thickness, Color color);

 private:
  int width_;
  int height_;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace pumice::detail
