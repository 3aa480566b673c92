#include "run_file.hpp"

#include <algorithm>

#include <pumice/error.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>

#include "file_options.hpp"
#include "files.hpp"

namespace pumice::cli {
namespace {

CloudFormat check_outputs(const Arguments& arguments) {
  const CloudFormat format = output_format(arguments.output);
  if (!holds_classes(format)) {
    throw Error(ErrorKind::value, "cannot write '" + arguments.output +
                                      "': that format has no place for a class; use .ply or .npy");
  }
  if (format == CloudFormat::npy) {
    protect_input(arguments.input, arguments.output, {"would hold scores and no points"});
  }
  protect_input(arguments.input, arguments.png, {"would be a picture"});
  protect_input(arguments.model, arguments.png, {"would be a picture"});
  protect_input(arguments.model, arguments.output, {"would not be a model"});
  if (is_same_file(arguments.output, arguments.png)) {
    throw Error(ErrorKind::value, "-o and --png both name '" + arguments.png + "'; change one");
  }
  return format;
}

void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

/// The ASPRS codes 0 and 1 both mean that a point has no class.
bool has_asprs_classes(const Tensor& codes) {
  return std::ranges::any_of(codes.to_vector<float>(), [](float code) { return code > 1; });
}

std::vector<std::string> overflow_warnings(const Prediction& prediction, Precision precision) {
  if (precision != Precision::float16) return {};
  const auto finite = sum(all(isfinite(prediction.scores), 1)).item<std::int64_t>();
  const std::int64_t overflowed = prediction.scores.shape(0) - prediction.skipped_points - finite;
  if (overflowed == 0) return {};
  return {"the scores of " + std::to_string(overflowed) +
          " point(s) overflowed float16; use --dtype bfloat16 or float32"};
}

}  // namespace

FileRun::FileRun(Arguments arguments)
    : arguments_(std::move(arguments)),
      format_(check_outputs(arguments_)),
      encoding_(write_encoding(arguments_)),
      file_(arguments_.output) {
  if (!arguments_.png.empty()) picture_.emplace(arguments_.png);
}

Outcome FileRun::finish(const Runner& runner, const PointCloud& cloud) {
  const bool classifies = !runner.model().class_names().empty();
  if (!classifies && (format_ != CloudFormat::npy || picture_)) {
    throw Error(ErrorKind::value, "the model names no classes; write its output to a .npy file");
  }
  const Prediction prediction = runner.run(cloud, {.time_stages = true});
  Stopwatch stopwatch;
  Outcome outcome{.voxels = prediction.voxels,
                  .skipped_points = prediction.skipped_points,
                  .classes = classifies ? prediction.classes() : Tensor(),
                  .stages = prediction.stages,
                  .warnings = cloud.metadata().warnings};
  append(outcome.warnings, unit_warnings(cloud));
  append(outcome.warnings, overflow_warnings(prediction, runner.precision()));
  if (outcome.skipped_points > 0) {
    outcome.warnings.push_back(std::to_string(outcome.skipped_points) +
                               " point(s) are not finite, and got no class");
  }

  if (format_ == CloudFormat::npy) {
    write_npy(file_, prediction.scores);
  } else {
    write_classes(runner.model(), cloud, outcome);
  }
  if (picture_) {
    write_png(*picture_, cloud, outcome.classes);
    picture_->sync();
  }
  file_.commit();
  if (picture_) picture_->commit();
  outcome.stages.push_back({"write", stopwatch.lap()});
  return outcome;
}

void FileRun::write_classes(const Model& model, const PointCloud& cloud, Outcome& outcome) {
  const PointCloud labelled = with_classes(cloud, outcome.classes, model.class_names(), format_);
  outcome.class_field = class_field(model.class_names(), format_);
  const std::vector<std::string> losses = write_cloud(file_, labelled, format_, encoding_);
  protect_input(arguments_.input, arguments_.output, losses);
  append(outcome.warnings, losses);
  const auto earlier = std::ranges::find(cloud.fields(), outcome.class_field, &Field::name);
  if (earlier == cloud.fields().end()) return;
  if (earlier->name != "classification" || has_asprs_classes(earlier->values)) {
    outcome.warnings.push_back("the predicted classes replace the input's '" + earlier->name + "'");
  }
}

}  // namespace pumice::cli
