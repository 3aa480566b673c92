// Compares a model's classes with those of a file, or of each file under a folder.

#include <pumice/evaluation.hpp>

#include <algorithm>
#include <cmath>

#include "io/asprs.hpp"
#include "io/fields.hpp"
#include "io/file.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"
#include "survey/folder.hpp"
#include "survey/labeller.hpp"
#include "survey/sketch.hpp"

namespace pumice {
namespace detail {
namespace {

namespace fs = std::filesystem;

/// The confusion matrix grows with the square of this.
constexpr std::int64_t max_classes = 1024;
/// Data sets mark a point that has no label with numbers such as -1, -100 or 255.
constexpr int max_true_value = 65535;

/// The class that is named ground, or else the one with its code.
std::optional<int> find_ground(const Model& model, const ClassCodes& codes) {
  const ClassCodes named = codes_of_names(model.class_names());
  for (const ClassCodes* source : {&named, &codes}) {
    for (int i = 0; i < std::ssize(codes); ++i) {
      if (std::ranges::count((*source)[i], ground_code) > 0) return i;
    }
  }
  return std::nullopt;
}

Evaluation no_points(const Model& model, const NamedCodes& given) {
  const std::size_t classes = model.class_names().size();
  Evaluation counts{.confusion = {classes, std::vector<std::int64_t>(classes)}};
  if (find_ground(model, class_codes(model, given))) counts.ground.emplace();
  return counts;
}

void add(Evaluation& total, const Evaluation& more) {
  total.points += more.points;
  total.left_out_points += more.left_out_points;
  for (const auto& [code, points] : more.unknown_points) total.unknown_points[code] += points;
  for (std::size_t i = 0; i < total.confusion.size(); ++i) {
    std::ranges::transform(total.confusion[i], more.confusion[i], total.confusion[i].begin(),
                           std::plus());
  }
  if (!total.ground || !more.ground) return;
  total.ground->ground_points += more.ground->ground_points;
  total.ground->other_points += more.ground->other_points;
  total.ground->missed_points += more.ground->missed_points;
  total.ground->accepted_points += more.ground->accepted_points;
}

/// The class that each code stands for.
std::map<int, int> index_codes(const Model& model, const ClassCodes& codes) {
  std::map<int, int> classes;
  for (int i = 0; i < std::ssize(codes); ++i) {
    for (const int code : codes[i]) {
      const int owner = classes.try_emplace(code, i).first->second;
      if (owner == i) continue;
      fail(ErrorKind::value, "the classes ", in_quotes(model.class_names()[owner]), " and ",
           in_quotes(model.class_names()[i]), " both have the code ", code,
           "; give each its own in the option 'classes'");
    }
  }
  return classes;
}

/// Evaluates one file. In its picture, a point's label is the class that it wrongly got, the next
/// number if it is right, or -1 if it is not scored.
class Comparison {
 public:
  Comparison(const Model& model, const fs::path& input, const EvaluationOptions& options)
      : model_(model),
        options_(options),
        result_{input},
        counts_(no_points(model, options.file.classes.codes)),
        ground_(find_ground(model, class_codes(model, options.file.classes.codes))),
        label_counts_(model.class_names().size() + 2),
        sketch_(options.file.png, Shown::any) {}

  FileEvaluation run(Scorer& scorer) {
    scorer.read([&](const PointCloud& piece) {
      if (result_.truth_field.empty()) choose_truth(piece);
      for (const int value : true_values(piece)) {
        has_classes_ |= value > unclassified_code || classes_.contains(value);
      }
      sketch_.measure(piece);
    });
    if (!has_classes_ && scorer.report().points > 0) {
      fail(ErrorKind::value, quoted_path(result_.input), " has no classes to compare with: its ",
           in_quotes(result_.truth_field), " marks every point as unclassified");
    }
    scorer.score();
    scorer.for_each_piece([&](const ScoredPiece& piece) { compare(piece); });
    append(result_.warnings, scorer.report().warnings);
    if (counts_.scored_points() == 0) {
      result_.warnings.emplace_back(
          "no point has a class that the model knows; see the options 'truth' and 'classes'");
    }
    if (sketch_) finish_picture(scorer);
    result_.evaluation = counts_;
    return result_;
  }

 private:
  int right_label() const { return static_cast<int>(model_.class_names().size()); }

  void choose_truth(const PointCloud& piece) {
    const std::string wanted = options_.truth.empty() ? "classification" : options_.truth;
    const Field* field = piece.find(wanted);
    if (field == nullptr) {
      fail(ErrorKind::value, quoted_path(result_.input), " has no field ", in_quotes(wanted),
           " with true classes, but only ", list_names(piece.fields()),
           "; name the field in the option 'truth'");
    }
    result_.truth_field = field->name;
    ClassCodes codes = class_codes(model_, options_.file.classes.codes);
    const std::string name = lower_case(field->name);
    const bool names_indices = name.ends_with("predicted_class") ||
                               (name.ends_with("label") && file_of(model_).class_codes.empty());
    const auto uncoded = std::ranges::count(codes, std::vector<int>());
    if (uncoded == std::ssize(codes) || (names_indices && options_.file.classes.codes.empty())) {
      for (int i = 0; i < std::ssize(codes); ++i) codes[i] = {i};
      if (name.ends_with("classification")) {
        result_.warnings.push_back("the model's classes have no codes, so " +
                                   in_quotes(field->name) + " is taken to hold their indices; " +
                                   "if not, give the codes in the option 'classes'");
      }
    } else if (uncoded > 0) {
      const auto first = std::ranges::find(codes, std::vector<int>()) - codes.begin();
      result_.warnings.push_back(join_text(
          uncoded, " of the model's classes, first ", in_quotes(model_.class_names()[first]),
          ", have no code and so no true point; give the codes in the option 'classes'"));
    }
    classes_ = index_codes(model_, codes);
    result_.class_codes = std::move(codes);
  }

  /// NaN, which text has for an empty cell, is -1.
  std::vector<int> true_values(const PointCloud& piece) const {
    std::vector<int> values;
    values.reserve(piece.size());
    for (const float value : piece.at(result_.truth_field).to_vector<float>()) {
      if (!std::isnan(value) && (value != std::floor(value) || std::abs(value) > max_true_value)) {
        fail(ErrorKind::value, "the field ", in_quotes(result_.truth_field), " of ",
             quoted_path(result_.input), " holds ", value, "; expected classes, which are whole ",
             "numbers up to ", max_true_value);
      }
      values.push_back(std::isnan(value) ? -1 : static_cast<int>(value));
    }
    return values;
  }

  void compare(const ScoredPiece& piece) {
    const std::vector<int> truth = true_values(piece.points);
    const auto* predicted = piece.classes.data<std::int32_t>();
    const Tensor labels = empty({piece.points.size()}, DType::int32);
    auto* label = labels.data<std::int32_t>();
    for (std::size_t point = 0; point < truth.size(); ++point) {
      label[point] = tally(truth[point], predicted[point]);
      ++label_counts_[label[point] + 1];
    }
    sketch_.draw(piece.points, piece.first_row, labels);
  }

  /// Counts a point, and returns its label.
  int tally(int value, int predicted) {
    ++counts_.points;
    if (predicted < 0) {
      ++counts_.left_out_points;
      return -1;
    }
    const auto known = classes_.find(value);
    const int truth = known == classes_.end() ? -1 : known->second;
    if (counts_.ground) {
      GroundErrors& errors = *counts_.ground;
      ++(truth == ground_ ? errors.ground_points : errors.other_points);
      if (truth == ground_ && predicted != ground_) ++errors.missed_points;
      if (truth != ground_ && predicted == ground_) ++errors.accepted_points;
    }
    if (truth < 0) {
      ++counts_.unknown_points[value];
      return predicted == ground_ ? predicted : -1;
    }
    ++counts_.confusion[truth][predicted];
    return truth == predicted ? right_label() : predicted;
  }

  void finish_picture(const Scorer& scorer) {
    constexpr Color right_color = 0xd8d8d4;
    constexpr Color unscored_color = 0xa9b7c9;
    // The usual colour of ground is too close to those two.
    constexpr Color false_ground_color = 0xf2a20c;
    std::vector<Color> colors = class_colors(class_codes(model_, options_.file.classes.codes));
    std::ranges::replace(colors, asprs_color(ground_code), false_ground_color);
    std::vector<LegendEntry> legend{{"right", right_color, label_counts_.back()}};
    for (int i = 0; i < right_label(); ++i) {
      legend.push_back({"wrongly " + model_.class_names()[i], colors[i], label_counts_[i + 1]});
    }
    legend.push_back({"not scored", unscored_color, label_counts_[0]});
    add_shares(legend);
    colors.push_back(right_color);
    sketch_.finish(
        scorer, [&](int label) { return label < 0 ? unscored_color : colors[label]; }, legend);
    sketch_.commit();
  }

  const Model& model_;
  const EvaluationOptions& options_;
  FileEvaluation result_;
  Evaluation counts_;
  std::optional<int> ground_;
  std::map<int, int> classes_;
  bool has_classes_ = false;
  /// For each label from -1.
  std::vector<std::int64_t> label_counts_;
  Sketch sketch_;
};

FileEvaluation evaluate_file(const Runner& runner, const fs::path& input, const Margin& margin,
                             const EvaluationOptions& options) {
  protect_input(input, options.file.png, {"would be a picture"});
  Comparison comparison(runner.model(), input, options);
  FileEvaluation result = comparison.run(*make_scorer({runner, input, {}, options.file}, margin));
  append(result.warnings, margin.warnings);
  return result;
}

std::vector<FileEvaluation> evaluate_folder(const Runner& runner, const fs::path& input,
                                            const EvaluationOptions& options) {
  if (!options.file.png.empty()) {
    fail(ErrorKind::value, quoted_path(input),
         " is a folder, so there can be no PNG, which shows one cloud");
  }
  if (options.margins) check_can_tile(runner.model(), options.file);
  std::vector<FileOutcome> clouds;
  try {
    for (const fs::path& cloud : find_clouds(input)) clouds.push_back({cloud, {}});
  } catch (const fs::filesystem_error& error) {
    fail_to_read(input, error.code().message());
  }
  const MarginOf margin_of =
      options.margins ? find_margins(runner, clouds, options.file) : no_margin;
  std::vector<FileEvaluation> files;
  for (std::size_t i = 0; i < clouds.size(); ++i) {
    FileEvaluation file{.input = clouds[i].input, .error = clouds[i].error};
    if (file.error.empty()) {
      file.error =
          failure_of([&] { file = evaluate_file(runner, clouds[i].input, margin_of(i), options); });
    }
    files.push_back(file);
    if (options.on_file) options.on_file(file, std::ssize(files), std::ssize(clouds));
  }
  return files;
}

void check_can_evaluate(const Model& model, const FileOptions& options) {
  if (model.detects()) {
    fail(ErrorKind::value,
         "the model finds boxes; only one that classifies points can be evaluated");
  }
  check_takes_points(file_of(model));
  check_units(options);
  const std::int64_t classes = std::ssize(model.class_names());
  if (classes == 0 || classes > max_classes) {
    fail(ErrorKind::value, "the model names ", classes, " classes; one that is evaluated needs 1 ",
         "to ", max_classes);
  }
  if (options.classes != ClassOptions{.codes = options.classes.codes}) {
    fail(ErrorKind::value, "an evaluation writes no classes; of their options, set only the codes");
  }
}

}  // namespace
}  // namespace detail

EvaluationReport evaluate(const Runner& runner, const std::filesystem::path& input,
                          const EvaluationOptions& options) {
  using namespace detail;
  check_can_evaluate(runner.model(), options.file);
  EvaluationReport report{no_points(runner.model(), options.file.classes.codes), {}};
  if (std::error_code ignored; fs::is_directory(input, ignored)) {
    report.files = evaluate_folder(runner, input, options);
  } else if (options.margins) {
    fail(ErrorKind::value, "margins are for a folder, but ", quoted_path(input), " is not one");
  } else {
    report.files = {evaluate_file(runner, input, {}, options)};
  }
  for (const FileEvaluation& file : report.files) {
    if (file.evaluation) add(report.total, *file.evaluation);
  }
  return report;
}

}  // namespace pumice
