#include <algorithm>
#include <cstdio>
#include <optional>

#include <pumice/error.hpp>
#include <pumice/io.hpp>

#include "compute.hpp"
#include "files.hpp"

namespace pumice::cli {
namespace {

constexpr const char* class_field = "predicted_class";

CloudFormat check_outputs(const Arguments& arguments) {
  const CloudFormat format = output_format(arguments.output);
  if (format == CloudFormat::kitti || format == CloudFormat::nuscenes) {
    throw Error(ErrorKind::value, "cannot write '" + arguments.output +
                                      "': a .bin scan has no place for a class; use .ply or .npy");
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

PointCloud with_classes(const PointCloud& cloud, const Tensor& classes) {
  PointCloud result;
  result.metadata() = cloud.metadata();
  for (const Field& field : cloud.fields()) {
    if (field.name != class_field) result.add(field.name, field.values);
  }
  result.add(class_field, classes);
  return result;
}

void add_class_counts(const Model& model, const Tensor& classes, bool with_colors, Report& report) {
  std::vector<std::int64_t> counts(model.class_names().size());
  for (const std::int32_t index : classes.to_vector<std::int32_t>()) {
    if (index >= 0) ++counts[index];
  }
  report.member("classes", model.class_names());
  report.member("class_counts", counts);
  for (std::int64_t index = 0; index < std::ssize(counts); ++index) {
    if (counts[index] == 0) continue;
    std::array<char, 16> color{};
    if (with_colors) std::snprintf(color.data(), color.size(), ", #%06x", class_color(index));
    report.row("class " + std::to_string(index), model.class_names()[index] + ": " +
                                                     std::to_string(counts[index]) + " points" +
                                                     color.data());
  }
}

void add_stages(const std::vector<StageTime>& stages, Report& report) {
  Json::Members members;
  for (const auto& [name, seconds] : stages) {
    members.emplace_back(name, seconds * 1e3);
    report.row(name, milliseconds(seconds));
  }
  report.member("stages_ms", Json::object(members));
}

}  // namespace

void run(const Arguments& arguments) {
  Stopwatch total;
  const Compute compute = choose_compute(arguments);
  const CloudFormat format = check_outputs(arguments);
  OutputFile file(arguments.output);
  std::optional<OutputFile> picture;
  if (!arguments.png.empty()) picture.emplace(arguments.png);

  Stopwatch stopwatch;
  const Model model = Model::load(arguments.model);
  const bool classifies = !model.class_names().empty();
  if (!classifies && (format != CloudFormat::npy || picture)) {
    throw Error(ErrorKind::value, "the model names no classes; write its output to a .npy file");
  }
  const Runner runner(model, compute.device, compute.precision);
  std::vector<StageTime> stages{{"load", stopwatch.lap()}};
  const PointCloud cloud = read_cloud(arguments.input);
  stages.push_back({"read", stopwatch.lap()});
  const Prediction prediction = runner.run(cloud, {.time_stages = true});
  stages.insert(stages.end(), prediction.stages.begin(), prediction.stages.end());
  stopwatch.lap();

  const Tensor classes = classifies ? prediction.classes() : Tensor();
  std::vector<std::string> losses;
  if (format == CloudFormat::npy) {
    write_npy(file, prediction.scores);
  } else {
    losses = write_cloud(file, with_classes(cloud, classes), format);
  }
  protect_input(arguments.input, arguments.output, losses);
  if (picture) {
    write_png(*picture, cloud, classes);
    picture->sync();
  }
  file.commit();
  if (picture) picture->commit();
  stages.push_back({"write", stopwatch.lap()});
  stages.push_back({"total", total.lap()});

  Report report;
  warn_if_untrained(model, report);
  if (prediction.skipped_points > 0) {
    report.warn(std::to_string(prediction.skipped_points) +
                " points are not finite, and got no class");
  }
  for (const std::string& loss : losses) report.warn(loss);
  describe(compute, report);
  report.add("points", cloud.size());
  report.member("skipped_points", prediction.skipped_points);
  report.add("voxels", prediction.voxels);
  if (classifies) add_class_counts(model, classes, picture.has_value(), report);
  add_stages(stages, report);
  report.add("output", arguments.output);
  if (picture) report.add("png", arguments.png);
  report.print(arguments.json, arguments.output);
}

}  // namespace pumice::cli
