#include "io/picture/picture.hpp"

#include <png.h>

#include <iomanip>
#include <map>

#include "io/file.hpp"
#include "io/picture/font.hpp"

namespace pumice {
namespace detail {
namespace {

constexpr int margin = 16;
constexpr int line_height = 32;
constexpr int swatch = 20;
constexpr double text_size = 15;
constexpr Color ink = 0x262626;

/// Of too many entries, this keeps the most frequent and counts the others.
void shorten(std::vector<LegendEntry>& legend) {
  constexpr std::int64_t most = 40;
  std::erase_if(legend, [](const LegendEntry& entry) { return entry.count == 0; });
  const std::int64_t extra = std::ssize(legend) - most;
  if (extra <= 1) return;
  std::ranges::stable_sort(legend, std::greater(), &LegendEntry::count);
  legend.resize(most);
  legend.push_back({join_text("and ", extra, " more"), paper, 1});
}

/// A round length that takes about a tenth of the picture.
struct ScaleBar {
  explicit ScaleBar(double pixels_per_metre) {
    constexpr double max_pixels = 160;
    const double most = max_pixels / pixels_per_metre;
    if (!std::isnormal(most) || most < 1e-9) return;
    double metres = std::pow(10, std::floor(std::log10(most)));
    metres *= most >= 5 * metres ? 5 : most >= 2 * metres ? 2 : 1;
    pixels = static_cast<int>(std::round(metres * pixels_per_metre));
    text = metres >= 1000 ? join_text(metres / 1000, " km") : join_text(metres, " m");
  }

  int width() const { return pixels == 0 ? 0 : pixels + margin / 2 + label_width(); }
  int label_width() const { return static_cast<int>(text_width(text, text_size)); }

  void draw(Image& page, int left, int top) const {
    if (pixels == 0) return;
    draw_text(page, text, {left + 0.5, top + (swatch + text_size) / 2}, text_size, ink);
    const int start = left + width() - pixels;
    page.fill(start, top + swatch / 2 - 1, pixels, 2, ink);
    for (const int end : {start, start + pixels - 2}) page.fill(end, top + 4, 2, swatch - 8, ink);
  }

  int pixels = 0;
  std::string text;
};

/// The top left corner of each entry, in lines of this width. A text that is too long is cut.
std::vector<std::pair<int, int>> lay_out(std::vector<LegendEntry>& legend, int width) {
  std::vector<std::pair<int, int>> corners;
  int x = 0;
  int y = 0;
  for (LegendEntry& entry : legend) {
    const auto entry_width = [&] {
      return swatch + margin / 2 + static_cast<int>(text_width(entry.text, text_size));
    };
    while (entry_width() > width) entry.text.replace(entry.text.size() - 4, 4, "...");
    if (x + entry_width() > width) {
      x = 0;
      y += line_height;
    }
    corners.emplace_back(x, y);
    x += entry_width() + 2 * margin;
  }
  return corners;
}

Image make_page(const Image& view, std::vector<LegendEntry> legend, const ScaleBar& bar) {
  constexpr int least_width = 720;
  const int width = std::max(view.width(), least_width);
  shorten(legend);
  const auto corners = lay_out(legend, width - bar.width() - margin);
  const int legend_top = view.height() + 2 * margin;
  const int last_line = corners.empty() ? 0 : corners.back().second;
  Image page(width + 2 * margin, legend_top + last_line + swatch + margin, paper);
  page.paste(view, (page.width() - view.width()) / 2, margin);
  for (std::size_t i = 0; i < legend.size(); ++i) {
    const int left = margin + corners[i].first;
    const int top = legend_top + corners[i].second;
    page.fill(left, top, swatch, swatch, legend[i].color);
    draw_text(page, legend[i].text, {left + swatch + margin / 2.0, top + (swatch + text_size) / 2},
              text_size, ink);
  }
  bar.draw(page, margin + width - bar.width(), legend_top);
  return page;
}

}  // namespace

std::uint32_t class_color(std::int64_t index) {
  constexpr std::array<Color, 20> palette{0xc9a66b, 0x3f9b4b, 0xd9483b, 0x3d85dd, 0xe8c520,
                                          0x9a5bd6, 0x22b8b5, 0xf28418, 0xe868b5, 0x9ccc3c,
                                          0x4d4d57, 0x1f6f78, 0x8c2f4b, 0x93b1ee, 0x6b7d1f,
                                          0xf0a988, 0x4141b8, 0x74d6a0, 0x8a4b14, 0xc4a0ec};
  if (index < 0) return no_class_color;
  if (index < std::ssize(palette)) return palette[index];
  // Scattered, and neither as light as the paper nor as dark as a shadow.
  return (static_cast<Color>(index) * 0x9e3779b1U >> 8 & 0x7f7f7f) + 0x484848;
}

Color asprs_color(int code) {
  // The palette's entry for each code up to 18.
  constexpr std::array entries{-1, -1, 0, 9, 17, 1, 2, 8, 15, 3, 18, 10, 13, 4, 7, 5, 12, 16, 19};
  return class_color(code < std::ssize(entries) ? entries[code] : code + 1);
}

void add_shares(std::vector<LegendEntry>& legend) {
  double total = 0;
  for (const LegendEntry& entry : legend) total += static_cast<double>(entry.count);
  for (LegendEntry& entry : legend) {
    if (entry.count == 0) continue;
    const double percent = 100 * static_cast<double>(entry.count) / total;
    entry.text += percent < 0.05 ? "  <0.1%"
                                 : join_text("  ", std::fixed, std::setprecision(1), percent, '%');
  }
}

double pixels_per_metre(const Frame& frame, const CloudMetadata& metadata, UnitLengths units) {
  if (metadata.horizontal_unit == CoordinateUnit::degree) return 0;
  return frame.pixels_per_unit / units.horizontal;
}

void write_picture(OutputFile& file, Image view, std::vector<LegendEntry> legend,
                   double pixels_per_metre) {
  view = make_page(view, std::move(legend), ScaleBar(pixels_per_metre));
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = view.width();
  png.height = view.height();
  png.format = PNG_FORMAT_RGB;
  png.flags = PNG_IMAGE_FLAG_FAST;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, view.bytes(), 0, nullptr) == 0) {
    fail_to_write(file.path(), png.message);
  }
  file.write({bytes.data(), size});
}

}  // namespace detail

void write_png(OutputFile& file, const PointCloud& cloud, const Tensor& classes) {
  using namespace detail;
  if (classes.shape() != Shape{cloud.size()} || !is_integer(classes.dtype())) {
    fail(ErrorKind::value, "write_png: expected integer classes of shape [", cloud.size(),
         "], but got ", classes.dtype(), " ", classes.shape());
  }
  // Each class gets the number of its entry. With more classes than labels, some share one.
  std::map<std::int64_t, int> entries;
  std::vector<LegendEntry> legend;
  const std::vector<std::int64_t> indices = classes.to_vector<std::int64_t>();
  for (const std::int64_t index : indices) entries.try_emplace(std::max<std::int64_t>(index, -1));
  for (auto& [index, entry] : entries) {
    entry = static_cast<int>(legend.size());
    legend.push_back({index < 0 ? "no class" : join_text("class ", index), class_color(index)});
  }
  const Tensor labels = empty({cloud.size()}, DType::int32);
  std::ranges::transform(indices, labels.data<std::int32_t>(), [&](std::int64_t index) {
    const int entry = entries[std::max<std::int64_t>(index, -1)];
    ++legend[entry].count;
    return entry % (TopView::max_label + 1);
  });
  add_shares(legend);

  FrameFinder finder;
  finder.add(cloud);
  const Frame frame = finder.frame();
  const UnitLengths units = unit_lengths(cloud.metadata(), "");
  TopView view(frame, Shown::highest);
  view.add(cloud, 0, labels);
  Image image =
      std::move(view).render([&](int label) { return legend[label].color; }, units, paper);
  write_picture(file, std::move(image), std::move(legend),
                pixels_per_metre(frame, cloud.metadata(), units));
}

void write_png(const std::filesystem::path& path, const PointCloud& cloud, const Tensor& classes) {
  OutputFile file(path);
  write_png(file, cloud, classes);
  file.commit();
}

}  // namespace pumice
