#pragma once

#include <chrono>
#include <optional>
#include <utility>

#include <pumice/io.hpp>
#include <pumice/survey.hpp>

namespace pumice::detail {

/// A run on one file. It holds the steps that a whole run and a run in tiles have in common.
class FileRun {
 public:
  /// Checks and opens the outputs first, so that a mistake in them shows before the run.
  FileRun(const Runner& runner, std::filesystem::path input, const std::filesystem::path& output,
          const FileOptions& options);

  /// Each runs the model and puts the outputs in place.
  FileReport run_whole(const PointCloud& cloud);
  FileReport run_in_tiles(const Margin& margin);

 private:
  class Tiled;
  using Clock = std::chrono::steady_clock;

  // These add to the report. Call them with the whole cloud, or once with each piece.
  void record_input(const PointCloud& cloud);
  /// Returns the classes, if the model has any.
  Tensor record_scores(const Prediction& prediction);

  /// The points so far that take part in the run.
  std::int64_t usable_points() const;
  PointCloud labelled(const PointCloud& cloud, const Tensor& classes) const;
  void end_stage(const char* name);
  /// `sample` has the input's metadata, and some or all of its positions.
  FileReport finish(const PointCloud& sample, const std::vector<std::string>& losses);

  const Runner& runner_;
  std::filesystem::path input_;
  const FileOptions& options_;
  CloudFormat format_;
  OutputFile file_;
  std::optional<OutputFile> picture_;
  FileReport report_;
  Clock::time_point stage_start_ = Clock::now();
  std::int64_t finite_scores_ = 0;
  bool replaces_classes_ = false;
};

/// Throws if the option `units` is malformed.
inline void check_units(const FileOptions& options) { unit_lengths({}, options.units); }

/// Throws if no cloud could be run in tiles with this model and limit.
void check_can_tile(const Model& model, const FileOptions& options);

}  // namespace pumice::detail
