#pragma once

// A value for each pixel, and the filters that a top view needs.

#include <cstdint>
#include <functional>
#include <vector>

namespace pumice::detail {

/// Pixels are numbered row by row.
struct RasterSize {
  int width = 0;
  int height = 0;

  int pixels() const { return width * height; }
  int squared_distance(int a, int b) const {
    const int x = a % width - b % width;
    const int y = a / width - b / width;
    return x * x + y * y;
  }
};

/// For each pixel, the nearest one that is marked, or -1 if none is.
std::vector<int> nearest_marked(RasterSize size, const std::function<bool(int pixel)>& is_marked);

/// The typical distance between marked pixels, in the parts of the raster that have any. It is 0 if
/// they are too few to tell.
double marked_spacing(RasterSize size, const std::function<bool(int pixel)>& is_marked);

/// Takes the mean over a square that reaches `radius` pixels each way, twice, which is nearly a
/// Gaussian blur.
void blur(RasterSize size, int radius, std::vector<float>& values);

}  // namespace pumice::detail
