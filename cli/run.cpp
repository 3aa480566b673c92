#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <numeric>

#include <pumice/error.hpp>
#include <pumice/survey.hpp>

#include "files.hpp"
#include "setup.hpp"

namespace pumice::cli {
namespace {

std::string color_text(const FileReport& result, std::size_t index) {
  if (result.class_colors.empty()) return {};
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), ", #%06x", result.class_colors[index]);
  return text.data();
}

void add_box_counts(const Model& model, const FileReport& result, Report& report) {
  const std::vector<std::int64_t>& counts = result.box_counts;
  report.member("classes", model.class_names());
  report.member("box_counts", counts);
  report.add("boxes", std::reduce(counts.begin(), counts.end()));
  const Boxes named{.rows = {}, .class_names = model.class_names()};
  for (int i = 0; i < std::ssize(counts); ++i) {
    if (counts[i] == 0) continue;
    report.row("", detail::name_of_class(named, i) + ": " + std::to_string(counts[i]) +
                       color_text(result, i));
  }
}

/// Each row is labelled with what the output holds for the class, if that is known.
void add_class_counts(const Arguments& arguments, const Model& model, const FileReport& result,
                      Report& report) {
  if (model.detects()) return add_box_counts(model, result, report);
  const std::vector<std::string>& names = model.class_names();
  if (names.empty()) return;
  report.member("classes", names);
  report.member("class_codes", result.class_codes);
  report.member("class_counts", result.class_counts);
  for (std::size_t i = 0; i < result.class_counts.size(); ++i) {
    if (result.class_counts[i] == 0) continue;
    report.row(
        result.class_codes.empty() ? "class" : "class " + std::to_string(result.class_codes[i]),
        names[i] + ": " + std::to_string(result.class_counts[i]) + " points" +
            color_text(result, i));
  }
  report.member("kept_points", result.kept_points);
  report.member("uncertain_points", result.uncertain_points);
  if (!arguments.keep.empty()) {
    report.row("kept",
               joined(arguments.keep) + ": " + std::to_string(result.kept_points) + " points");
  }
  if (arguments.min_confidence > 0) {
    report.row("unclassified", "confidence below " + shortest(arguments.min_confidence) + ": " +
                                   std::to_string(result.uncertain_points) + " points");
  }
}

void add_exclusions(const FileReport& result, Report& report) {
  report.member("withheld_points", result.withheld_points);
  report.member("noise_points", result.noise_points);
  report.member("outside_points", result.outside_points);
  report.member("capped_points", result.capped_points);
  if (result.outside_points > 0) {
    report.row("out of range", std::to_string(result.outside_points) + " points");
  }
  if (result.withheld_points + result.noise_points == 0) return;
  report.row("left out", std::to_string(result.withheld_points) + " withheld, " +
                             std::to_string(result.noise_points) + " noise");
}

void add_counts(const std::vector<std::int64_t>& counts, std::vector<std::int64_t>& total) {
  total.resize(std::max(total.size(), counts.size()));
  std::ranges::transform(counts, total, total.begin(), std::plus());
}

/// Adds a file's counts to those of its folder, which has codes only if all its files agree.
void add_to_total(const FileReport& file, FileReport& total) {
  for (const auto count :
       {&FileReport::points, &FileReport::withheld_points, &FileReport::noise_points,
        &FileReport::kept_points, &FileReport::uncertain_points, &FileReport::outside_points,
        &FileReport::capped_points}) {
    total.*count += file.*count;
  }
  if (total.class_counts.empty()) total.class_codes = file.class_codes;
  if (total.class_codes != file.class_codes) total.class_codes.clear();
  add_counts(file.class_counts, total.class_counts);
  add_counts(file.box_counts, total.box_counts);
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
  add_exclusions(result, report);
  add_units(result, report);
  report.add("voxels", result.voxels);
  if (arguments.max_memory) report.add("tiles", result.tiles);
  add_class_counts(arguments, model, result, report);
  add_stages(stages, report);
  report.add("output", arguments.output);
  if (!result.class_field.empty()) report.add("class_field", result.class_field);
  if (!arguments.png.empty()) report.add("png", arguments.png);
  report.print(arguments.json, arguments.output);
}

void run_on_folder(const Arguments& arguments) {
  Stopwatch total;
  Report report;
  Setup setup(arguments, report);
  FileReport sum;
  std::int64_t written = 0;
  std::vector<std::string> failures;
  const auto on_file = [&](const FileOutcome& file, std::int64_t finished, std::int64_t files) {
    setup.bar.clear();
    if (finished == 1) warn_if_untrained(setup.runner.model(), report);
    std::string outcome;
    if (file.report) {
      for (const std::string& warning : file.report->warnings) {
        report.warn(file.input.string() + ": " + warning);
      }
      outcome = std::to_string(file.report->points) + " points";
      add_to_total(*file.report, sum);
      ++written;
    } else if (!file.error.empty()) {
      outcome = "failed: " + file.error;
      failures.push_back(file.input);
    }
    setup.show_file(file.input, outcome, finished, files);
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
  report.add("points", sum.points);
  add_exclusions(sum, report);
  add_class_counts(arguments, setup.runner.model(), sum, report);
  const double seconds = total.lap();
  report.member("total_ms", seconds * 1e3);
  report.row("total", milliseconds(seconds));
  report.add("output", arguments.output);
  report.print(arguments.json);
  check_no_failures(failures, "; --resume tries only those again");
}

}  // namespace

void run(const Arguments& arguments) {
  std::error_code ignored;
  (std::filesystem::is_directory(arguments.input, ignored) ? run_on_folder
                                                           : run_on_file)(arguments);
}

}  // namespace pumice::cli
