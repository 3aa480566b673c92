#include "io/picture/raster.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace pumice::detail {
namespace {

/// For each pixel, the row of the nearest marked one in its column, or -1.
std::vector<int> nearest_rows(RasterSize size, const std::function<bool(int)>& is_marked) {
  std::vector<int> rows(size.pixels(), -1);
  for (int pixel = 0; pixel < size.pixels(); ++pixel) {
    if (is_marked(pixel)) {
      rows[pixel] = pixel / size.width;
    } else if (pixel >= size.width) {
      rows[pixel] = rows[pixel - size.width];
    }
  }
  for (int pixel = size.pixels() - size.width - 1; pixel >= 0; --pixel) {
    const int y = pixel / size.width;
    const int below = rows[pixel + size.width];
    if (below > y && (rows[pixel] < 0 || below - y < y - rows[pixel])) rows[pixel] = below;
  }
  return rows;
}

/// Replaces each value of a row or a column by the mean of those within `radius`.
void blur_line(float* values, int count, std::ptrdiff_t stride, int radius,
               std::vector<double>& sums) {
  sums.assign(count + 1, 0);
  for (int i = 0; i < count; ++i) sums[i + 1] = sums[i] + values[i * stride];
  for (int i = 0; i < count; ++i) {
    // The window stays centred near the ends, so that a slope stays a slope.
    const int reach = std::min({radius, i, count - 1 - i});
    values[i * stride] =
        static_cast<float>((sums[i + reach + 1] - sums[i - reach]) / (2 * reach + 1));
  }
}

}  // namespace

// Along a row, the squared distance to each column's nearest mark is a parabola. Their lower
// envelope gives the nearest of all, as in Felzenszwalb and Huttenlocher's distance transform.
std::vector<int> nearest_marked(RasterSize size, const std::function<bool(int)>& is_marked) {
  struct Candidate {
    int x;
    int y;
    /// Its squared distance from the row's first pixel.
    int cost;
    /// The column from which it is the nearest.
    double start;
  };
  std::vector<int> nearest = nearest_rows(size, is_marked);
  std::vector<Candidate> envelope;
  for (int y = 0; y < size.height; ++y) {
    int* row = nearest.data() + std::ptrdiff_t{y} * size.width;
    envelope.clear();
    for (int x = 0; x < size.width; ++x) {
      if (row[x] < 0) continue;
      Candidate next{x, row[x], x * x + (row[x] - y) * (row[x] - y), 0};
      for (; !envelope.empty(); envelope.pop_back()) {
        const Candidate& last = envelope.back();
        next.start = (next.cost - last.cost) / (2.0 * (x - last.x));
        if (next.start > last.start) break;
      }
      envelope.push_back(next);
    }
    std::size_t best = 0;
    for (int x = 0; x < size.width && !envelope.empty(); ++x) {
      while (best + 1 < envelope.size() && envelope[best + 1].start < x) ++best;
      row[x] = envelope[best].y * size.width + envelope[best].x;
    }
  }
  return nearest;
}

// Blocks grow until those with any mark hold enough to give a density.
double marked_spacing(RasterSize size, const std::function<bool(int)>& is_marked) {
  constexpr int enough = 12;
  for (int side = 4; side <= std::max(size.width, size.height); side *= 2) {
    const int columns = size.width / side + 1;
    std::vector<bool> has_mark(static_cast<std::size_t>(columns) * (size.height / side + 1));
    std::int64_t marks = 0;
    std::int64_t area = 0;
    std::int64_t blocks = 0;
    for (int pixel = 0; pixel < size.pixels(); ++pixel) {
      if (!is_marked(pixel)) continue;
      ++marks;
      const int x = pixel % size.width / side;
      const int y = pixel / size.width / side;
      if (has_mark[y * columns + x]) continue;
      has_mark[y * columns + x] = true;
      ++blocks;
      area += std::int64_t{std::min(side, size.width - x * side)} *
              std::min(side, size.height - y * side);
    }
    if (marks > enough * blocks) {
      return std::sqrt(static_cast<double>(area) / static_cast<double>(marks));
    }
  }
  return 0;
}

void blur(RasterSize size, int radius, std::vector<float>& values) {
  std::vector<double> sums;
  for (int pass = 0; pass < 2; ++pass) {
    for (std::ptrdiff_t y = 0; y < size.height; ++y) {
      blur_line(&values[y * size.width], size.width, 1, radius, sums);
    }
    for (int x = 0; x < size.width; ++x) {
      blur_line(&values[x], size.height, size.width, radius, sums);
    }
  }
}

}  // namespace pumice::detail
