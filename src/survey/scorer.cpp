#include "survey/scorer.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include <pumice/views.hpp>

#include "core/fail.hpp"

namespace pumice::detail {
namespace {

std::int64_t count_finite_rows(const Tensor& scores) {
  const std::int64_t columns = scores.shape(1);
  const Tensor dense = scores.contiguous();
  const auto* row = dense.data<float>();
  std::int64_t count = 0;
  for (const float* end = row + dense.size(); row != end; row += columns) {
    count += std::all_of(row, row + columns, [](float v) { return std::isfinite(v); }) ? 1 : 0;
  }
  return count;
}

class WholeScorer final : public Scorer {
 public:
  WholeScorer(const ScoringJob& job, std::optional<PointCloud> cloud)
      : Scorer(job), is_read_(cloud.has_value()) {
    if (cloud) sample_ = std::move(*cloud);
  }

  void read(const PieceSink& sink) override {
    if (!is_read_) sample_ = read_cloud(job_.input, job_.options.read);
    report_.points = sample_.size();
    sink(sample_);
    end_stage("read");
  }

  void score() override {
    RunOptions options = run_options();
    options.time_stages = true;
    prediction_ = job_.runner.run(sample_, options);
    append(report_.warnings, prediction_.warnings);
    append(report_.stages, prediction_.stages);
    stage_start_ = Clock::now();
    report_.voxels = prediction_.voxels;
    report_.skipped_points = prediction_.skipped_points;
    report_.withheld_points = prediction_.withheld_points;
    report_.noise_points = prediction_.noise_points;
    report_.outside_points = prediction_.outside_points;
    report_.capped_points = prediction_.capped_points;
    if (may_overflow()) {
      answered_points_ = count_finite_rows(
          prediction_.picked_confidence ? reshape(prediction_.confidence(), {sample_.size(), 1})
                                        : prediction_.scores);
    }
    conclude();
  }

  void for_each_piece(const std::function<void(const ScoredPiece&)>& sink) override {
    sink({sample_, 0, prediction_.classes(),
          job_.wanted == Wanted::confidence ? prediction_.confidence() : Tensor()});
  }

  void for_each_scores(const std::function<void(const Prediction&)>& sink) override {
    sink(prediction_);
  }

 private:
  bool is_read_;
  Prediction prediction_;
};

}  // namespace

void Scorer::end_stage(const char* name) {
  const Clock::time_point start = std::exchange(stage_start_, Clock::now());
  report_.stages.push_back({name, std::chrono::duration<double>(stage_start_ - start).count()});
}

std::int64_t Scorer::usable_points() const {
  return report_.points - report_.skipped_points - report_.withheld_points - report_.noise_points -
         report_.outside_points - report_.capped_points;
}

RunOptions Scorer::run_options() const {
  return {.units = job_.options.units,
          .classes_only = job_.wanted != Wanted::scores,
          .with_confidence = job_.wanted == Wanted::confidence || may_overflow()};
}

void Scorer::conclude() {
  std::vector<std::string>& warnings = report_.warnings;
  append(warnings, sample_.metadata().warnings);
  append(warnings, unit_doubts(sample_, job_.options.units));
  report_.horizontal_unit_metres = units().horizontal;
  report_.vertical_unit_metres = units().vertical;
  const std::int64_t overflowed = usable_points() - answered_points_;
  if (may_overflow() && overflowed > 0) {
    warnings.push_back(join_text("the scores of ", overflowed, " point(s) overflowed float16; ",
                                 "run the model in bfloat16 or float32"));
  }
  if (report_.capped_points > 0) {
    warnings.push_back(join_text("the cloud has more voxels than the model takes, so ",
                                 report_.capped_points,
                                 " point(s) in the last ones were left out"));
  }
  if (report_.skipped_points > 0) {
    warnings.push_back(
        join_text(report_.skipped_points, " point(s) are not finite, and got no class"));
  }
}

std::unique_ptr<Scorer> make_scorer(const ScoringJob& job, const Margin& margin) {
  if (job.options.max_memory || !margin.files.empty() || !margin.points.empty()) {
    return make_tiled_scorer(job, margin);
  }
  return std::make_unique<WholeScorer>(job, std::nullopt);
}

std::unique_ptr<Scorer> make_whole_scorer(const ScoringJob& job, std::optional<PointCloud> cloud) {
  return std::make_unique<WholeScorer>(job, std::move(cloud));
}

}  // namespace pumice::detail
