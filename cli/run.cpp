#include <array>
#include <cstdio>
#include <filesystem>

#include <pumice/error.hpp>

#include "file_options.hpp"
#include "run_file.hpp"

namespace pumice::cli {
namespace {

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
  if (std::error_code ignored; std::filesystem::is_directory(arguments.input, ignored)) {
    run_folder(arguments);
    return;
  }
  if (arguments.resume || !arguments.format.empty()) {
    throw Error(ErrorKind::value,
                "--resume and --format are for a folder, but '" + arguments.input + "' is not one");
  }
  Stopwatch total;
  const Compute compute = choose_compute(arguments);
  const ReadOptions options = read_options(arguments);
  FileRun job(arguments);

  Stopwatch stopwatch;
  const Model model = Model::load(arguments.model);
  const Runner runner(model, compute.device, compute.precision);
  std::vector<StageTime> stages{{"load", stopwatch.lap()}};
  const PointCloud cloud = read_cloud(arguments.input, options);
  stages.push_back({"read", stopwatch.lap()});
  const Outcome outcome = job.finish(runner, cloud);
  stages.insert(stages.end(), outcome.stages.begin(), outcome.stages.end());
  stages.push_back({"total", total.lap()});

  Report report;
  warn_if_untrained(model, report);
  report.warn(outcome.warnings);
  describe(compute, report);
  report.add("points", cloud.size());
  report.member("skipped_points", outcome.skipped_points);
  report.add("voxels", outcome.voxels);
  const bool has_picture = !arguments.png.empty();
  if (!model.class_names().empty()) add_class_counts(model, outcome.classes, has_picture, report);
  add_stages(stages, report);
  report.add("output", arguments.output);
  if (!outcome.class_field.empty()) report.add("class_field", outcome.class_field);
  if (has_picture) report.add("png", arguments.png);
  report.print(arguments.json, arguments.output);
}

}  // namespace pumice::cli
