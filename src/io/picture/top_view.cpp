#include "io/picture/top_view.hpp"

#include <utility>

namespace pumice::detail {
namespace {

constexpr std::uint16_t no_point = UINT16_MAX;

/// The pixels that lie on the cloud. This is a closing: it keeps the outline, and leaves out only
/// the voids that can hold a disc several times as wide as the points' spacing.
std::vector<bool> find_covered(RasterSize size, const std::vector<int>& nearest, double spacing) {
  const double radius = std::max(4 * spacing, 8.0);
  const double dot_radius = std::clamp(0.7 * spacing, 1.5, 4.0);
  const auto is_far = [&](int pixel) {
    return nearest[pixel] < 0 || size.squared_distance(pixel, nearest[pixel]) > radius * radius;
  };
  const std::vector<int> voids = nearest_marked(size, is_far);
  std::vector<bool> covered(size.pixels());
  for (int pixel = 0; pixel < size.pixels(); ++pixel) {
    covered[pixel] = voids[pixel] < 0 ||
                     std::sqrt(size.squared_distance(pixel, voids[pixel])) > radius - dot_radius;
  }
  return covered;
}

/// Gives each pixel the value of its source.
template <class T>
void gather(std::vector<T>& values, const std::vector<int>& sources) {
  std::vector<T> gathered(values.size());
  std::ranges::transform(sources, gathered.begin(),
                         [&](int source) { return values[std::max(source, 0)]; });
  values = std::move(gathered);
}

/// Says how much lighter or darker than its colour each pixel of a surface is.
class Relief {
 public:
  /// `heights` are in pixels, and `sample` has some of those that are shown.
  Relief(RasterSize size, std::vector<float> heights, std::vector<float> sample, double spacing)
      : size_(size),
        surface_(std::move(heights)),
        wide_radius_(static_cast<float>(8 + 2 * spacing)) {
    blur(size, std::max(1, static_cast<int>(0.7 * spacing)), surface_);
    surroundings_ = surface_;
    blur(size, static_cast<int>(wide_radius_), surroundings_);
    if (sample.empty()) return;
    std::ranges::sort(sample);
    low_ = sample[sample.size() / 50];
    // A flat cloud's noise must not span the whole range of tints.
    span_ = std::max(sample[sample.size() - 1 - sample.size() / 50] - low_, span_);
  }

  /// From -1 for black to 1 for white.
  float light(int x, int y) const {
    const float east = (height(x + 1, y) - height(x - 1, y)) / 2;
    const float south = (height(x, y + 1) - height(x, y - 1)) / 2;
    // The sun stands in the north-west.
    const float sun = (east + south) / std::sqrt(2 * (0.5F + east * east + south * south));
    const float rise = height(x, y) - surroundings_[y * size_.width + x];
    const float openness = rise / (std::abs(rise) + wide_radius_);
    const float tint = std::clamp((height(x, y) - low_) / span_, 0.0F, 1.0F);
    return (sun > 0 ? 0.16F : 0.3F) * sun + (openness > 0 ? 0.06F : 0.24F) * openness +
           0.26F * tint - 0.06F;
  }

 private:
  float height(int x, int y) const {
    return surface_[std::clamp(y, 0, size_.height - 1) * size_.width +
                    std::clamp(x, 0, size_.width - 1)];
  }

  RasterSize size_;
  std::vector<float> surface_;
  std::vector<float> surroundings_;
  float wide_radius_;
  float low_ = 0;
  float span_ = 16;
};

}  // namespace

TopView::TopView(const Frame& frame, Shown shown)
    : frame_(frame),
      size_{frame.width, frame.height},
      heights_(size_.pixels()),
      labels_(size_.pixels(), no_point),
      ranks_(shown == Shown::any ? size_.pixels() : 0),
      shown_(shown) {}

bool TopView::has_point(int pixel) const { return labels_[pixel] != no_point; }

void TopView::add(const PointCloud& piece, std::int64_t first_row, const Tensor& labels) {
  // One absurd height must not swamp the sums of the blur.
  constexpr double max_height = 1e6;
  const auto* label = labels.data<std::int32_t>();
  for_each_finite_position(piece, [&](std::int64_t row, const Position& position) {
    const auto [x, y] = frame_.spot_of(position[0], position[1]);
    if (x < 0 || x >= size_.width || y < 0 || y >= size_.height) return;
    const int pixel = static_cast<int>(y) * size_.width + static_cast<int>(x);
    const auto height = static_cast<float>(std::clamp(
        (position[2] - frame_.centre[2]) * frame_.pixels_per_unit, -max_height, max_height));
    bool is_shown = !has_point(pixel) || height > heights_[pixel];
    if (is_shown) heights_[pixel] = height;
    if (shown_ == Shown::any) {
      const auto number = static_cast<std::uint64_t>(first_row + row);
      const auto rank = static_cast<std::uint16_t>(number * 0x9e3779b97f4a7c15 >> 48);
      is_shown = !has_point(pixel) || rank > ranks_[pixel];
      if (is_shown) ranks_[pixel] = rank;
    }
    if (is_shown) labels_[pixel] = static_cast<std::uint16_t>(label[row] + 1);
  });
}

// Pulses pass between leaves, so each point also hides the lower ones close around it.
void TopView::raise_canopy(double spacing, std::vector<int>& sources) const {
  const double radius = std::max(0.9 * spacing, 1.0);
  const int reach = static_cast<int>(radius);
  for (int pixel = 0; pixel < size_.pixels(); ++pixel) {
    if (!has_point(pixel)) continue;
    const int x = pixel % size_.width;
    const int y = pixel / size_.width;
    for (int row = std::max(y - reach, 0); row <= std::min(y + reach, size_.height - 1); ++row) {
      const int half = static_cast<int>(std::sqrt(radius * radius - (row - y) * (row - y)));
      for (int column = std::max(x - half, 0); column <= std::min(x + half, size_.width - 1);
           ++column) {
        int& source = sources[row * size_.width + column];
        if (heights_[pixel] > heights_[source]) source = pixel;
      }
    }
  }
}

// Every pixel gets a height, so that the shading has no false cliffs at the cloud's edge.
void TopView::fill_gaps(double spacing) {
  std::vector<int> sources = nearest_marked(size_, [&](int pixel) { return has_point(pixel); });
  const std::vector<bool> covered = find_covered(size_, sources, spacing);
  std::vector<std::uint16_t> labels = labels_;
  if (shown_ == Shown::any) gather(labels, sources);
  raise_canopy(spacing, sources);
  if (shown_ == Shown::highest) gather(labels, sources);
  for (int pixel = 0; pixel < size_.pixels(); ++pixel) {
    labels_[pixel] = covered[pixel] ? labels[pixel] : no_point;
  }
  labels = std::vector<std::uint16_t>();
  gather(heights_, sources);
}

Image TopView::render(const std::function<Color(int)>& color_of, UnitLengths units,
                      Color background) && {
  constexpr int sample_step = 37;
  ranks_ = std::vector<std::uint16_t>();
  const double measured = marked_spacing(size_, [&](int pixel) { return has_point(pixel); });
  // A handful of points are drawn as dots.
  const double spacing = measured > 0 ? measured : 6;
  fill_gaps(spacing);
  const auto stretch = static_cast<float>(std::clamp(units.vertical / units.horizontal, 1e-6, 1e6));
  std::vector<float> sample;
  for (int pixel = 0; pixel < size_.pixels(); ++pixel) {
    heights_[pixel] *= stretch;
    if (pixel % sample_step == 0 && has_point(pixel)) sample.push_back(heights_[pixel]);
  }
  const Relief relief(size_, std::move(heights_), std::move(sample), spacing);
  Image image(size_.width, size_.height, background);
  for (int pixel = 0; pixel < size_.pixels(); ++pixel) {
    if (!has_point(pixel)) continue;
    const int x = pixel % size_.width;
    const int y = pixel / size_.width;
    const float light = relief.light(x, y);
    image.blend(x, y, color_of(labels_[pixel] - 1));
    image.blend(x, y, light > 0 ? 0xffffff : 0x000000, std::abs(light));
  }
  labels_ = std::vector<std::uint16_t>();
  return image;
}

}  // namespace pumice::detail
