#include "io/picture/frame.hpp"

namespace pumice::detail {

void FrameFinder::add(const PointCloud& piece) {
  constexpr std::size_t max_sample = 1 << 15;
  for_each_finite_position(piece, [&](std::int64_t /*row*/, const Position& position) {
    for (int axis = 0; axis < 3; ++axis) bounds_[axis].include(position[axis]);
    if (points_++ % step_ != 0) return;
    sample_.push_back(position);
    if (sample_.size() < max_sample) return;
    for (std::size_t i = 0; i < max_sample / 2; ++i) sample_[i] = sample_[2 * i];
    sample_.resize(max_sample / 2);
    step_ *= 2;
  });
}

void FrameFinder::include(double x, double y) {
  if (!std::isfinite(x) || !std::isfinite(y)) return;
  required_[0].include(x);
  required_[1].include(y);
}

FrameFinder::Range FrameFinder::framed_range(int axis) const {
  Range range = required_[axis];
  if (sample_.empty()) return range.low <= range.high ? range : Range{0, 0};
  std::vector<double> values(sample_.size());
  std::ranges::transform(sample_, values.begin(), [&](const Position& p) { return p[axis]; });
  std::ranges::sort(values);
  const std::size_t strays = values.size() / 1000;
  const double low = values[strays];
  const double high = values[values.size() - 1 - strays];
  // Points just beyond those are the cloud's own edge.
  const double slack = high / 16 - low / 16;
  const Range& bounds = bounds_[axis];
  range.include(bounds.low >= low - slack ? bounds.low : low);
  range.include(bounds.high <= high + slack ? bounds.high : high);
  return range;
}

Frame FrameFinder::frame() const {
  constexpr int longest_side = 1200;
  constexpr int shortest_side = 64;
  Frame frame;
  // The ends are halved first, so that nothing overflows.
  Position half{};
  for (int axis = 0; axis < 3; ++axis) {
    const auto [low, high] = framed_range(axis);
    frame.centre[axis] = low / 2 + high / 2;
    half[axis] = high / 2 - low / 2;
  }
  const double longest_half = std::max(half[0], half[1]);
  if (longest_half > 1e-30) frame.pixels_per_unit = (longest_side / 2.0 - 1) / longest_half;
  const auto side = [&](int axis) {
    const auto pixels = static_cast<int>(std::round(half[axis] * frame.pixels_per_unit));
    return std::max(shortest_side, 2 * pixels + 2);
  };
  frame.width = side(0);
  frame.height = side(1);
  return frame;
}

}  // namespace pumice::detail
