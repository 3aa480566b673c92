#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include <pumice/error.hpp>
#include <pumice/io/picture.hpp>
#include <pumice/survey.hpp>

#include "compute.hpp"
#include "file_options.hpp"
#include "files.hpp"
#include "memory_limit.hpp"
#include "progress_bar.hpp"

namespace pumice::cli {
namespace {

/// The device, options and loaded model that file runs and folder runs both need.
struct Setup {
  Setup(const Arguments& arguments, Report& report)
      : compute(choose_compute(arguments, report)),
        options{read_options(arguments),
                write_encoding(arguments),
                limit_of(arguments),
                arguments.png,
                [this](auto stage, double done) { bar.show(stage, done); },
                arguments.units},
        runner(Model::load(arguments.model), compute.device, compute.precision) {
    if (options.max_memory) options.max_memory = memory_left(*options.max_memory, runner);
  }

  static std::optional<std::int64_t> limit_of(const Arguments& arguments) {
    if (!arguments.max_memory) return std::nullopt;
    return detail::parse_memory_size(*arguments.max_memory);
  }

  ProgressBar bar;
  Compute compute;
  FileOptions options;
  Runner runner;
};

void add_class_counts(const Model& model, const std::vector<std::int64_t>& counts, bool with_colors,
                      Report& report) {
  report.member("classes", model.class_names());
  report.member("class_counts", counts);
  for (std::int64_t index = 0; index < std::ssize(counts); ++index) {
    if (counts[index] == 0) continue;
    std::array<char, 16> color{};
    if (with_colors)
      std::snprintf(color.data(), color.size(), ", #%06x", detail::class_color(index));
    report.row("class " + std::to_string(index), model.class_names()[index] + ": " +
                                                     std::to_string(counts[index]) + " points" +
                                                     color.data());
  }
}

void add_exclusions(std::int64_t withheld, std::int64_t noise, Report& report) {
  report.member("withheld_points", withheld);
  report.member("noise_points", noise);
  if (withheld + noise == 0) return;
  report.row("left out",
             std::to_string(withheld) + " withheld, " + std::to_string(noise) + " noise");
}

void add_units(const FileReport& result, Report& report) {
  report.member("horizontal_unit_metres", result.horizontal_unit_metres);
  report.member("vertical_unit_metres", result.vertical_unit_metres);
  if (result.horizontal_unit_metres == 1 && result.vertical_unit_metres == 1) return;
  report.row("units", shortest(result.horizontal_unit_metres) + " m for x and y, " +
                          shortest(result.vertical_unit_metres) + " m for z");
}

void add_stages(const std::vector<StageTime>& stages, Report& report) {
  Json members = Json::object();
  for (const auto& [name, seconds] : stages) {
    members[name] = seconds * 1e3;
    report.row(name, milliseconds(seconds));
  }
  report.member("stages_ms", members);
}

void run_on_file(const Arguments& arguments) {
  if (arguments.resume || arguments.margins || !arguments.format.empty()) {
    throw Error(ErrorKind::value, "--margins, --resume and --format are for a folder, but '" +
                                      arguments.input + "' is not one");
  }
  protect_input(arguments.model, arguments.png, {"would be a picture"});
  protect_input(arguments.model, arguments.output, {"would not be a model"});
  Stopwatch stopwatch;
  Report report;
  Setup setup(arguments, report);
  const Model& model = setup.runner.model();
  std::vector<StageTime> stages{{"load", stopwatch.lap()}};
  const FileReport result =
      run_file(setup.runner, arguments.input, arguments.output, setup.options);
  setup.bar.clear();
  stages.insert(stages.end(), result.stages.begin(), result.stages.end());
  stages.push_back({"total", stages[0].seconds + stopwatch.lap()});

  warn_if_untrained(model, report);
  report.warn(result.warnings);
  describe(setup.compute, report);
  report.add("points", result.points);
  report.member("skipped_points", result.skipped_points);
  add_exclusions(result.withheld_points, result.noise_points, report);
  add_units(result, report);
  report.add("voxels", result.voxels);
  if (arguments.max_memory) report.add("tiles", result.tiles);
  const bool has_picture = !arguments.png.empty();
  if (!model.class_names().empty())
    add_class_counts(model, result.class_counts, has_picture, report);
  add_stages(stages, report);
  report.add("output", arguments.output);
  if (!result.class_field.empty()) report.add("class_field", result.class_field);
  if (has_picture) report.add("png", arguments.png);
  report.print(arguments.json, arguments.output);
}

void run_on_folder(const Arguments& arguments) {
  Stopwatch total;
  Report report;
  Setup setup(arguments, report);
  std::int64_t points = 0;
  std::int64_t withheld = 0;
  std::int64_t noise = 0;
  std::int64_t written = 0;
  std::vector<std::string> failures;
  const auto on_file = [&](const FileOutcome& file, std::int64_t finished, std::int64_t files) {
    setup.bar.clear();
    if (finished == 1) warn_if_untrained(setup.runner.model(), report);
    const std::string name = file.input.string() + ": ";
    const std::string place = "[" + std::to_string(finished) + "/" + std::to_string(files) + "] ";
    if (file.report) {
      for (const std::string& warning : file.report->warnings) report.warn(name + warning);
      print_progress(place + name + std::to_string(file.report->points) + " points");
      points += file.report->points;
      withheld += file.report->withheld_points;
      noise += file.report->noise_points;
      ++written;
    } else if (!file.error.empty()) {
      print_progress(place + name + "failed: " + file.error);
      failures.push_back(file.input);
    }
    setup.bar.show("files", static_cast<double>(finished) / static_cast<double>(files));
  };
  const std::int64_t files = std::ssize(
      run_folder(setup.runner, arguments.input, arguments.output,
                 {setup.options, arguments.format, arguments.margins, arguments.resume, on_file}));
  setup.bar.clear();

  std::ranges::sort(failures);
  describe(setup.compute, report);
  report.add("files_written", written);
  report.add("files_skipped", files - written - std::ssize(failures));
  report.add("files_failed", std::ssize(failures));
  report.member("failures", failures);
  report.add("points", points);
  add_exclusions(withheld, noise, report);
  const double seconds = total.lap();
  report.member("total_ms", seconds * 1e3);
  report.row("total", milliseconds(seconds));
  report.add("output", arguments.output);
  report.print(arguments.json);
  if (failures.empty()) return;
  throw Error(ErrorKind::file, std::to_string(failures.size()) + " file(s) failed, first '" +
                                   failures[0] + "'; --resume tries only those again");
}

}  // namespace

void run(const Arguments& arguments) {
  std::error_code ignored;
  (std::filesystem::is_directory(arguments.input, ignored) ? run_on_folder
                                                           : run_on_file)(arguments);
}

}  // namespace pumice::cli
