#include <filesystem>

#include <pumice/evaluation.hpp>

#include "files.hpp"
#include "setup.hpp"

namespace pumice::cli {
namespace {

using Share = std::optional<double>;

Json json_of(Share share) { return share ? Json(*share) : Json(); }

std::string percent(Share share) { return share ? fixed(100 * *share, 2) + "%" : "-"; }

/// The members that a file and the total have in common.
Json json_of(const Evaluation& counts) {
  const auto for_each_class = [&](Share (Evaluation::*measure)(std::size_t) const) {
    Json list = Json::array();
    for (std::size_t i = 0; i < counts.confusion.size(); ++i) {
      list.push_back(json_of((counts.*measure)(i)));
    }
    return list;
  };
  Json unknown = Json::object();
  for (const auto& [code, points] : counts.unknown_points) unknown[std::to_string(code)] = points;
  Json ground;
  if (counts.ground) {
    ground = {{"type_1", json_of(counts.ground->type_1())},
              {"type_2", json_of(counts.ground->type_2())},
              {"total", json_of(counts.ground->total())}};
  }
  return {{"points", counts.points},
          {"scored_points", counts.scored_points()},
          {"left_out_points", counts.left_out_points},
          {"unknown_points", unknown},
          {"accuracy", json_of(counts.accuracy())},
          {"mean_iou", json_of(counts.mean_iou())},
          {"iou", for_each_class(&Evaluation::iou)},
          {"precision", for_each_class(&Evaluation::precision)},
          {"recall", for_each_class(&Evaluation::recall)},
          {"confusion", counts.confusion},
          {"ground_errors", ground}};
}

void add_summary(const Evaluation& counts, Report& report) {
  report.row("points", std::to_string(counts.points));
  report.row("scored", std::to_string(counts.scored_points()));
  std::vector<std::string> unscored;
  unscored.reserve(counts.unknown_points.size() + 1);
  for (const auto& [code, points] : counts.unknown_points) {
    unscored.push_back(std::to_string(points) + " of class " + std::to_string(code));
  }
  if (counts.left_out_points > 0) {
    unscored.push_back(std::to_string(counts.left_out_points) + " left out of the run");
  }
  if (!unscored.empty()) report.row("not scored", joined(unscored));
  report.row("accuracy", percent(counts.accuracy()));
  report.row("mean IoU", percent(counts.mean_iou()));
  if (!counts.ground) return;
  report.row("ground errors", "type I " + percent(counts.ground->type_1()) + ", type II " +
                                  percent(counts.ground->type_2()) + ", total " +
                                  percent(counts.ground->total()));
}

void add_class_tables(const Evaluation& counts, const std::vector<std::string>& names,
                      const std::vector<std::vector<int>>& codes, Report& report) {
  Table scores{{"class", "in the files", "points", "IoU", "precision", "recall"}};
  Table confusion{{"true \\ predicted"}};
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::vector<std::string> values;
    for (const int code : codes[i]) values.push_back(std::to_string(code));
    scores.push_back({names[i], values.empty() ? "-" : joined(values),
                      std::to_string(counts.true_points(i)), percent(counts.iou(i)),
                      percent(counts.precision(i)), percent(counts.recall(i))});
    confusion[0].push_back(names[i]);
    confusion.push_back({names[i]});
    for (const std::int64_t points : counts.confusion[i]) {
      confusion.back().push_back(std::to_string(points));
    }
  }
  report.table(std::move(scores));
  report.table(std::move(confusion));
}

/// Returns the paths of the files that failed.
std::vector<std::string> add_files(const EvaluationReport& result, const std::string& folder,
                                   Report& report) {
  Json members = Json::array();
  Table table{{"file", "scored", "accuracy", "mean IoU"}};
  if (result.total.ground) table[0].insert(table[0].end(), {"type I", "type II", "ground error"});
  std::vector<std::string> failures;
  double error_sum = 0;
  int errors = 0;
  for (const FileEvaluation& file : result.files) {
    if (!file.evaluation) {
      failures.push_back(file.input);
      continue;
    }
    const Evaluation& counts = *file.evaluation;
    members.push_back({{"file", file.input.string()}, {"truth_field", file.truth_field}});
    members.back().update(json_of(counts));
    table.push_back({file.input.lexically_relative(folder), std::to_string(counts.scored_points()),
                     percent(counts.accuracy()), percent(counts.mean_iou())});
    if (!counts.ground) continue;
    const Share error = counts.ground->total();
    for (const Share share : {counts.ground->type_1(), counts.ground->type_2(), error}) {
      table.back().push_back(percent(share));
    }
    error_sum += error.value_or(0);
    errors += error ? 1 : 0;
  }
  const Share mean_error = errors > 0 ? Share(error_sum / errors) : std::nullopt;
  report.member("mean_ground_error", json_of(mean_error));
  if (mean_error) report.row("", "the mean of the files' totals is " + percent(mean_error));
  report.member("files", members);
  report.member("failures", failures);
  report.table(std::move(table));
  return failures;
}

}  // namespace

void evaluate(const Arguments& arguments) {
  protect_input(arguments.model, arguments.png, {"would be a picture"});
  Report report;
  Setup setup(arguments, report);
  const Model& model = setup.runner.model();
  const auto on_file = [&](const FileEvaluation& file, std::int64_t finished, std::int64_t files) {
    setup.bar.clear();
    for (const std::string& line : file.warnings) report.warn(file.input.string() + ": " + line);
    setup.show_file(file.input,
                    file.evaluation ? std::to_string(file.evaluation->points) + " points"
                                    : "failed: " + file.error,
                    finished, files);
  };
  const EvaluationReport result = pumice::evaluate(
      setup.runner, arguments.input, {setup.options, arguments.truth, arguments.margins, on_file});
  setup.bar.clear();

  warn_if_untrained(model, report);
  describe(setup.compute, report);
  report.member("classes", model.class_names());
  const auto first = std::ranges::find_if(
      result.files, [](const FileEvaluation& file) { return file.evaluation.has_value(); });
  if (first != result.files.end()) {
    report.member("class_codes", first->class_codes);
    report.add("truth_field", first->truth_field);
  }
  const Json totals = json_of(result.total);
  for (const auto& member : totals.items()) report.member(member.key(), member.value());
  add_summary(result.total, report);
  std::vector<std::string> failures;
  if (std::error_code ignored; std::filesystem::is_directory(arguments.input, ignored)) {
    failures = add_files(result, arguments.input, report);
  } else {
    report.warn(result.files[0].warnings);
  }
  if (first != result.files.end()) {
    add_class_tables(result.total, model.class_names(), first->class_codes, report);
  }
  if (!arguments.png.empty()) report.add("png", arguments.png);
  report.print(arguments.json, arguments.png);
  check_no_failures(failures);
}

}  // namespace pumice::cli
