#include "survey/file_run.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>

#include "io/codecs.hpp"
#include "io/exclusions.hpp"
#include "io/file.hpp"
#include "io/las/copc.hpp"
#include "model/model_file.hpp"

namespace pumice {
namespace detail {
namespace {

namespace fs = std::filesystem;

CloudFormat check_outputs(const Model& model, const fs::path& input, const fs::path& output,
                          const FileOptions& options) {
  check_scores_points(file_of(model));
  check_units(options);
  const CloudFormat format = output_format(output);
  if (!codec_of(format).holds(Holds::any_field)) {
    fail(ErrorKind::value, "cannot write ", quoted_path(output),
         ": that format has no place for a class; use one such as .ply, or .npy for scores");
  }
  const bool writes_scores = codec_of(format).holds(Holds::scores);
  if (writes_scores) {
    protect_input(input, output, {"would hold scores and no points"});
  } else {
    check_encoding(options.encoding, format, output);
  }
  protect_input(input, options.png, {"would be a picture"});
  if (is_same_file(output, options.png)) {
    fail(ErrorKind::value, "the output and the picture both name ", quoted_path(output),
         "; change one");
  }
  if (model.class_names().empty() && (!writes_scores || !options.png.empty())) {
    fail(ErrorKind::value, "the model names no classes; write its output to a .npy file");
  }
  return format;
}

void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

/// The ASPRS codes 0 and 1 both mean that a point has no class, and an excluded point keeps its
/// own.
bool loses_asprs_classes(const PointCloud& cloud) {
  const std::vector<float> codes = cloud.at("classification").to_vector<float>();
  const std::vector<Exclusion> exclusions = find_exclusions(cloud);
  for (std::size_t point = 0; point < codes.size(); ++point) {
    if (codes[point] > 1 && exclusions[point] == Exclusion::none) return true;
  }
  return false;
}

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

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  struct stat first{};
  struct stat second{};
  if (stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0) {
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
  }
  std::error_code ignored;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a), ignored);
  return !resolved.empty() && resolved == fs::weakly_canonical(fs::absolute(b), ignored);
}

void protect_input(const fs::path& input, const fs::path& output,
                   const std::vector<std::string>& losses) {
  if (losses.empty() || !is_same_file(input, output)) return;
  fail(ErrorKind::value, "will not replace the input ", quoted_path(input), ", since the output ",
       losses[0], "; choose another name");
}

FileRun::FileRun(const Runner& runner, fs::path input, const fs::path& output,
                 const FileOptions& options)
    : runner_(runner),
      input_(std::move(input)),
      options_(options),
      format_(check_outputs(runner.model(), input_, output, options)),
      file_(output) {
  if (!options.png.empty()) picture_.emplace(options.png);
  const std::vector<std::string>& names = runner.model().class_names();
  report_.class_counts.resize(names.size());
  if (!codec_of(format_).holds(Holds::scores)) report_.class_field = class_field(names, format_);
}

FileReport FileRun::run_whole(const PointCloud& cloud) {
  check_copc_name(file_.path(), cloud.metadata(), cloud.size());
  end_stage("read");
  const Prediction prediction = runner_.run(cloud, {.time_stages = true, .units = options_.units});
  report_.stages.insert(report_.stages.end(), prediction.stages.begin(), prediction.stages.end());
  stage_start_ = Clock::now();
  report_.voxels = prediction.voxels;
  report_.skipped_points = prediction.skipped_points;
  report_.withheld_points = prediction.withheld_points;
  report_.noise_points = prediction.noise_points;
  record_input(cloud);
  const Tensor classes = record_scores(prediction);
  WriteWarnings losses;
  if (codec_of(format_).holds(Holds::scores)) {
    write_npy(file_, prediction.scores);
  } else {
    losses = write_cloud(file_, labelled(cloud, classes), format_, options_.encoding);
  }
  if (picture_) write_png(*picture_, cloud, classes);
  return finish(cloud, losses);
}

void FileRun::record_input(const PointCloud& cloud) {
  report_.points += cloud.size();
  const auto earlier = std::ranges::find(cloud.fields(), report_.class_field, &Field::name);
  if (replaces_classes_ || earlier == cloud.fields().end()) return;
  replaces_classes_ = earlier->name != "classification" || loses_asprs_classes(cloud);
}

Tensor FileRun::record_scores(const Prediction& prediction) {
  if (runner_.precision() == Precision::float16) {
    finite_scores_ += count_finite_rows(prediction.scores);
  }
  if (report_.class_counts.empty()) return {};
  Tensor classes = prediction.classes();
  for (const std::int32_t index : std::span(classes.data<std::int32_t>(), classes.size())) {
    if (index >= 0) ++report_.class_counts[index];
  }
  return classes;
}

std::int64_t FileRun::usable_points() const {
  return report_.points - report_.skipped_points - report_.withheld_points - report_.noise_points;
}

PointCloud FileRun::labelled(const PointCloud& cloud, const Tensor& classes) const {
  return with_classes(cloud, classes, runner_.model().class_names(), format_);
}

void FileRun::end_stage(const char* name) {
  const Clock::time_point start = std::exchange(stage_start_, Clock::now());
  report_.stages.push_back({name, std::chrono::duration<double>(stage_start_ - start).count()});
}

FileReport FileRun::finish(const PointCloud& sample, const WriteWarnings& losses) {
  protect_input(input_, file_.path(), losses);
  std::vector<std::string>& warnings = report_.warnings;
  append(warnings, sample.metadata().warnings);
  append(warnings, unit_doubts(sample, options_.units));
  const UnitLengths lengths = unit_lengths(sample.metadata(), options_.units);
  report_.horizontal_unit_metres = lengths.horizontal;
  report_.vertical_unit_metres = lengths.vertical;
  const std::int64_t overflowed = usable_points() - finite_scores_;
  if (runner_.precision() == Precision::float16 && overflowed > 0) {
    warnings.push_back("the scores of " + std::to_string(overflowed) +
                       " point(s) overflowed float16; run the model in bfloat16 or float32");
  }
  if (report_.skipped_points > 0) {
    warnings.push_back(std::to_string(report_.skipped_points) +
                       " point(s) are not finite, and got no class");
  }
  if (report_.noise_points > 0 && predicts_noise(runner_.model().class_names())) {
    warnings.push_back(std::to_string(report_.noise_points) +
                       " point(s) are marked as noise, and were left out; if an earlier run marked "
                       "them, run the model on the original file");
  }
  append(warnings, losses);
  if (replaces_classes_) {
    warnings.push_back("the predicted classes replace the input's '" + report_.class_field + "'");
  }
  if (picture_) picture_->sync();
  file_.commit();
  if (picture_) picture_->commit();
  end_stage("write");
  return report_;
}

}  // namespace detail

FileReport run_file(const Runner& runner, const std::filesystem::path& input,
                    const std::filesystem::path& output, const FileOptions& options) {
  detail::FileRun run(runner, input, output, options);
  return options.max_memory ? run.run_in_tiles({}) : run.run_whole(read_cloud(input, options.read));
}

}  // namespace pumice
