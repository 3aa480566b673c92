#include <pumice/io/picture.hpp>

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "io/file.hpp"

namespace pumice {
namespace {

constexpr int longest_side = 1200;
constexpr int shortest_side = 64;
constexpr int margin = 8;
constexpr std::uint8_t background = 0x14;

struct Dot {
  double x;
  double y;
  double z;
  std::int64_t label;
};

std::vector<Dot> finite_dots(const PointCloud& cloud, const Tensor& classes) {
  const std::vector<double> xyz = cloud.positions().to_vector<double>();
  const std::vector<std::int64_t> labels = classes.to_vector<std::int64_t>();
  std::vector<Dot> dots;
  dots.reserve(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const Dot dot{xyz[3 * i], xyz[3 * i + 1], xyz[3 * i + 2], labels[i]};
    if (std::isfinite(dot.x) && std::isfinite(dot.y) && std::isfinite(dot.z)) dots.push_back(dot);
  }
  return dots;
}

struct Range {
  double centre = 0;
  double half = 0;
};

/// Leaves out one point in a thousand at each end, so that a stray one cannot shrink the rest.
Range framed_range(const std::vector<Dot>& dots, double Dot::* axis) {
  if (dots.empty()) return {};
  std::vector<double> values(dots.size());
  std::ranges::transform(dots, values.begin(), axis);
  const auto ranked = [&](std::int64_t rank) {
    std::ranges::nth_element(values, values.begin() + rank);
    return values[rank] / 2;
  };
  const std::int64_t strays = std::ssize(values) / 1000;
  const double low = ranked(strays);
  const double high = ranked(std::ssize(values) - 1 - strays);
  return {low + high, high - low};
}

struct Image {
  int width;
  int height;
  std::vector<std::uint8_t> rgb;
};

Image draw(const std::vector<Dot>& dots) {
  const Range x = framed_range(dots, &Dot::x);
  const Range y = framed_range(dots, &Dot::y);
  const double half = std::max({x.half, y.half, 1e-30});
  const double scale = (longest_side / 2.0 - margin) / half;
  const auto side = [&](Range range) {
    return std::max(shortest_side, static_cast<int>(std::round(range.half * scale) + margin) * 2);
  };
  Image image{side(x), side(y), {}};
  const std::size_t pixels = static_cast<std::size_t>(image.width) * image.height;
  image.rgb.assign(3 * pixels, background);
  std::vector<double> highest(pixels, -std::numeric_limits<double>::infinity());

  // Fewer points get larger dots.
  const double spacing = std::sqrt(static_cast<double>(pixels) / (std::ssize(dots) + 1));
  const int dot_side = std::clamp(static_cast<int>(spacing), 1, 3);
  for (const Dot& dot : dots) {
    const double column = image.width / 2.0 + (dot.x - x.centre) * scale;
    const double row = image.height / 2.0 - (dot.y - y.centre) * scale;
    if (column < 0 || column > image.width - dot_side) continue;
    if (row < 0 || row > image.height - dot_side) continue;
    const std::uint32_t color = detail::class_color(dot.label);
    for (int i = 0; i < dot_side * dot_side; ++i) {
      const int pixel = (static_cast<int>(row) + i / dot_side) * image.width +
                        static_cast<int>(column) + i % dot_side;
      if (dot.z <= highest[pixel]) continue;
      highest[pixel] = dot.z;
      for (int c = 0; c < 3; ++c) image.rgb[3 * pixel + c] = color >> (16 - 8 * c) & 0xff;
    }
  }
  return image;
}

}  // namespace

std::uint32_t detail::class_color(std::int64_t index) {
  constexpr std::array<std::uint32_t, 20> palette{0xb08d57, 0x3fa34d, 0xe0453a, 0x3d8bf2, 0xf2d43d,
                                                  0xa45ee5, 0x2fd4d0, 0xff8c1a, 0xf271c0, 0xb5e655,
                                                  0xf5f5f5, 0x1f6f78, 0x8c2f4b, 0xaec7ff, 0x6b7d1f,
                                                  0xffc4a3, 0x4b4bc4, 0x9ff0c0, 0x8a4b14, 0xd9b8ff};
  if (index < 0) return 0x707070;
  if (index < std::ssize(palette)) return palette[index];
  // Scattered, and bright enough for the dark background.
  return (static_cast<std::uint32_t>(index) * 0x9e3779b1U >> 8) | 0x404040;
}

void write_png(OutputFile& file, const PointCloud& cloud, const Tensor& classes) {
  if (classes.shape() != Shape{cloud.size()} || !is_integer(classes.dtype())) {
    detail::fail(ErrorKind::value, "write_png: expected integer classes of shape [", cloud.size(),
                 "], but got ", classes.dtype(), " ", classes.shape());
  }
  const Image image = draw(finite_dots(cloud, classes));
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.width;
  png.height = image.height;
  png.format = PNG_FORMAT_RGB;
  png.flags = PNG_IMAGE_FLAG_FAST;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.rgb.data(), 0, nullptr) == 0) {
    detail::fail_to_write(file.path(), png.message);
  }
  file.write({bytes.data(), size});
}

void write_png(const std::filesystem::path& path, const PointCloud& cloud, const Tensor& classes) {
  OutputFile file(path);
  write_png(file, cloud, classes);
  file.commit();
}

}  // namespace pumice
