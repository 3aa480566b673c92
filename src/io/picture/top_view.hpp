#pragma once

#include <span>

#include <pumice/io/labelling.hpp>

#include "io/picture/frame.hpp"
#include "io/picture/raster.hpp"

namespace pumice::detail {

/// Which of the points in one place gives the colour.
enum class Shown : std::uint8_t {
  highest,
  /// One at random, so that a label covers the same share of the picture as of the points.
  any,
};

/// A labelled cloud from above, as a shaded surface. Its memory does not grow with the cloud, and
/// the result does not depend on how that is cut into pieces.
class TopView {
 public:
  /// The most that it holds at any time, with the finished picture.
  static constexpr std::int64_t peak_bytes = 28 << 20;
  static constexpr int max_label = UINT16_MAX - 2;

  TopView(const Frame& frame, Shown shown);

  /// `labels` is int32 [points], from -1 to `max_label`. Adding a piece again changes nothing.
  void add(const PointCloud& piece, std::int64_t first_row, const Tensor& labels);

  /// Gaps between the points are filled, and only true voids keep the background. `color_of` takes
  /// a label. It uses up the view.
  Image render(const std::function<Color(int label)>& color_of, UnitLengths units,
               Color background) &&;

 private:
  bool has_point(int pixel) const;
  void fill_gaps(double spacing);
  void raise_canopy(double spacing, std::vector<int>& sources) const;

  Frame frame_;
  RasterSize size_;
  /// In pixels above the frame's centre.
  std::vector<float> heights_;
  /// Each label plus 1.
  std::vector<std::uint16_t> labels_;
  /// With `Shown::any`, the random rank of each pixel's point.
  std::vector<std::uint16_t> ranks_;
  Shown shown_;
};

}  // namespace pumice::detail
