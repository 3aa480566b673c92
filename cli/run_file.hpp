#pragma once

#include <optional>

#include <pumice/io.hpp>

#include "compute.hpp"

namespace pumice::cli {

struct Outcome {
  std::int64_t voxels = 0;
  std::int64_t skipped_points = 0;
  /// Empty if the model does not classify.
  Tensor classes{};
  /// Where the output holds them. Empty for scores.
  std::string class_field{};
  std::vector<StageTime> stages{};
  std::vector<std::string> warnings{};
};

/// Running a model on one file.
class FileRun {
 public:
  /// Checks and opens the outputs, so that a mistake in them costs no time.
  explicit FileRun(Arguments arguments);

  /// Runs the model and puts the outputs in place.
  Outcome finish(const Runner& runner, const PointCloud& cloud);

 private:
  void write_classes(const Model& model, const PointCloud& cloud, Outcome& outcome);

  Arguments arguments_;
  CloudFormat format_;
  Encoding encoding_;
  OutputFile file_;
  std::optional<OutputFile> picture_;
};

}  // namespace pumice::cli
