#pragma once

#include "io/picture/picture.hpp"
#include "survey/scorer.hpp"

namespace pumice::detail {

/// Each class's colour: that of its ASPRS code where that tells the classes apart.
std::vector<Color> class_colors(const ClassCodes& codes);

/// Decides what a run writes for each point, and counts it. A label is -1 for no class, the index
/// of a model's class, the next number for an uncertain point, or one of those after it for a kept
/// code.
class Labeller {
 public:
  /// Throws if the options do not suit the model, or an output in this format.
  Labeller(const Model& model, const ClassOptions& options, CloudFormat format);

  Wanted wanted() const;

  /// Throws if the output could not hold this input's classes, and notes what they will replace.
  void inspect(const PointCloud& piece);
  /// int32 [points]. The first piece starts the counts anew.
  Tensor label(const ScoredPiece& piece);
  /// Adds to the counts, in a run that needs no `label`.
  void count(const Tensor& labels);
  PointCloud with_labels(const ScoredPiece& piece, const Tensor& labels) const;

  Color color_of(int label) const;
  std::vector<LegendEntry> legend() const;
  void add_to(FileReport& report) const;

 private:
  int uncertain_label() const { return static_cast<int>(names_.size()); }
  std::int64_t count_of(int label) const { return counts_[label + 1]; }
  void choose_field(const ClassCodes& codes, CloudFormat format);
  bool loses_classes(const PointCloud& piece) const;

  const ClassOptions& options_;
  std::vector<std::string> names_;
  /// Empty if the output holds no points.
  std::string field_;
  bool is_las_ = false;
  bool writes_codes_ = false;
  /// For each label from 0: what the field gets, and its colour.
  std::vector<int> values_;
  std::vector<Color> colors_;
  /// For each label from -1.
  std::vector<std::int64_t> counts_;
  bool replaces_classes_ = false;
  bool replaces_confidence_ = false;
  bool lacks_classes_ = false;
};

}  // namespace pumice::detail
