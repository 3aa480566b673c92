#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include <pumice/survey.hpp>

#include "io/cloud_stream.hpp"

namespace pumice::detail {

/// What the user of a run needs for each point. The less it is, the less leaves the device.
enum class Wanted : std::uint8_t { classes, confidence, scores };

struct ScoringJob {
  const Runner& runner;
  std::filesystem::path input;
  /// Temporary files go beside it, or to the system's folder for them if it is empty.
  std::filesystem::path output;
  const FileOptions& options;
  Wanted wanted = Wanted::classes;
};

/// Some of a file's points, with the model's answer for them.
struct ScoredPiece {
  const PointCloud& points;
  std::int64_t first_row = 0;
  /// int32 [points], with -1 for none.
  Tensor classes;
  /// float32 [points]. Only with `Wanted::confidence`.
  Tensor confidence{};
};

/// Runs a model on a file, whole or in tiles, and hands out the result in the same way for both.
/// Call `read`, then `score`, and then the others as often as needed.
class Scorer {
 public:
  using PieceSink = std::function<void(const PointCloud& piece)>;

  explicit Scorer(ScoringJob job) : job_(std::move(job)) {}
  virtual ~Scorer() = default;
  Scorer(const Scorer&) = delete;
  Scorer& operator=(const Scorer&) = delete;

  /// Shows `sink` each piece, so that it can refuse the file before the long work. The report's
  /// `points` already counts that piece.
  virtual void read(const PieceSink& sink) = 0;
  virtual void score() = 0;

  /// Only for a model that classifies points. There is one piece at least.
  virtual void for_each_piece(const std::function<void(const ScoredPiece&)>& sink) = 0;
  /// With `Wanted::scores`. Each prediction has those of the next rows.
  virtual void for_each_scores(const std::function<void(const Prediction&)>& sink) = 0;

  /// Null unless the file comes in pieces.
  virtual const StreamLimits* stream_limits() const { return nullptr; }

  /// After `read`: the file's metadata, and some or all of its positions.
  const PointCloud& sample() const { return sample_; }
  UnitLengths units() const { return unit_lengths(sample_.metadata(), job_.options.units); }

  FileReport& report() { return report_; }
  /// Adds a stage to the report, which began when the last one ended.
  void end_stage(const char* name);

 protected:
  using Clock = std::chrono::steady_clock;

  /// The points so far that take part in the run.
  std::int64_t usable_points() const;
  bool may_overflow() const {
    return job_.runner.precision() == Precision::float16 &&
           job_.runner.model().output_channels() > 0;
  }
  /// Those that give what the job wants, and show whether float16 overflowed.
  RunOptions run_options() const;
  /// Adds the units to the report, and the warnings about the input and the run.
  void conclude();

  const ScoringJob job_;
  PointCloud sample_;
  FileReport report_;
  Clock::time_point stage_start_ = Clock::now();
  /// Those whose scores did not overflow. Needed only if they may.
  std::int64_t answered_points_ = 0;
};

/// Runs the file whole or in tiles, as the memory limit and the margin demand.
std::unique_ptr<Scorer> make_scorer(const ScoringJob& job, const Margin& margin = {});
/// `cloud` is the input, if that has been read already.
std::unique_ptr<Scorer> make_whole_scorer(const ScoringJob& job, std::optional<PointCloud> cloud);
std::unique_ptr<Scorer> make_tiled_scorer(const ScoringJob& job, const Margin& margin);

/// Throws if the option `units` is malformed.
inline void check_units(const FileOptions& options) { unit_lengths({}, options.units); }

/// Throws if no cloud could be run in tiles with this model and limit.
void check_can_tile(const Model& model, const FileOptions& options);

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

}  // namespace pumice::detail
