#pragma once

#include <optional>
#include <ranges>

#include "io/picture/picture.hpp"
#include "survey/outline.hpp"
#include "survey/scorer.hpp"

namespace pumice::detail {

/// The picture of a run, which grows as the file's pieces pass by. With an empty path, each call
/// does nothing.
class Sketch {
 public:
  /// Opens the file, so that a mistake in its name shows before the run.
  Sketch(const std::filesystem::path& path, Shown shown) : shown_(shown) {
    if (!path.empty()) file_.emplace(path);
  }

  explicit operator bool() const { return file_.has_value(); }

  /// Takes each piece before the first call of `draw`.
  void measure(const PointCloud& piece) {
    if (file_) finder_.add(piece);
  }

  /// Adds boxes to draw on top. Call it before the first call of `draw`.
  void outline(const std::vector<pumice::Box>& boxes, UnitLengths units) {
    // The best boxes come first, and are drawn last.
    for (const pumice::Box& box : boxes | std::views::reverse) {
      finder_.include(box.x / units.horizontal, box.y / units.horizontal);
      outlines_.emplace_back(box, units.horizontal);
    }
  }

  void draw(const PointCloud& piece, std::int64_t first_row, const Tensor& labels) {
    if (!file_) return;
    if (!view_) view_.emplace(finder_.frame(), shown_);
    view_->add(piece, first_row, labels);
  }

  /// Writes the picture to the disk, but leaves it to `commit` to put it in place.
  void finish(const Scorer& scorer, const std::function<Color(int label)>& color_of,
              std::vector<LegendEntry> legend) {
    if (!file_ || !view_) return;
    const Frame frame = finder_.frame();
    Image image = std::move(*view_).render(color_of, scorer.units(), paper);
    for (const Outline& outline : outlines_) outline.draw(image, frame);
    write_picture(*file_, std::move(image), std::move(legend),
                  pixels_per_metre(frame, scorer.sample().metadata(), scorer.units()));
    file_->sync();
  }

  void commit() {
    if (file_) file_->commit();
  }

 private:
  std::optional<OutputFile> file_;
  Shown shown_;
  FrameFinder finder_;
  std::optional<TopView> view_;
  std::vector<Outline> outlines_;
};

}  // namespace pumice::detail
