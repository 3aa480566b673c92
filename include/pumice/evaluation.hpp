#pragma once

// Scoring a model against the classes that files already have, as `pumice evaluate` does.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <pumice/survey.hpp>

namespace pumice {

/// How well ground is told from all else, as in the ISPRS filter test. Every point that the model
/// classified counts, also if the model does not know its true class.
struct PUMICE_API GroundErrors {
  std::int64_t ground_points = 0;
  std::int64_t other_points = 0;
  /// Ground that got another class, and other points that got the class ground.
  std::int64_t missed_points = 0;
  std::int64_t accepted_points = 0;

  /// The share of the ground that was missed.
  std::optional<double> type_1() const;
  /// The share of the other points that was accepted.
  std::optional<double> type_2() const;
  /// The share of all points that had either error.
  std::optional<double> total() const;
};

/// The counts for a cloud, or for several. Each share is from 0 to 1, and unset if it has no
/// points.
struct PUMICE_API Evaluation {
  std::int64_t points = 0;
  /// Points that got no class: those that are withheld, noise, not finite or out of range.
  std::int64_t left_out_points = 0;
  /// The points of each true class that the model does not know, by its code.
  std::map<int, std::int64_t> unknown_points{};
  /// The other points, by their true class and then by the predicted one.
  std::vector<std::vector<std::int64_t>> confusion{};
  /// Unset if the model has no class for ground.
  std::optional<GroundErrors> ground{};

  /// Those in `confusion`, over which all shares below are taken.
  std::int64_t scored_points() const;
  std::int64_t true_points(std::size_t index) const;
  std::int64_t predicted_points(std::size_t index) const;

  std::optional<double> accuracy() const;
  std::optional<double> iou(std::size_t index) const;
  std::optional<double> precision(std::size_t index) const;
  std::optional<double> recall(std::size_t index) const;
  /// Over the classes that have true points.
  std::optional<double> mean_iou() const;
};

struct FileEvaluation {
  std::filesystem::path input;
  /// Unset if the file failed.
  std::optional<Evaluation> evaluation{};
  /// The field that held the true classes, and its values for each of the model's classes.
  std::string truth_field{};
  std::vector<std::vector<int>> class_codes{};
  /// One line each: show them to the user.
  std::vector<std::string> warnings{};
  /// Empty unless it failed.
  std::string error{};
};

struct EvaluationOptions {
  /// Its picture shows the mistakes. Of its `classes`, only `codes` may be set. Under a memory
  /// limit, the temporary files go to the system's folder for those.
  FileOptions file{};
  /// The field with the true classes: by default "classification", else "class", else "label". It
  /// holds codes, or indices if no class has a code. Unless the options list codes, it also holds
  /// indices if its name ends in "predicted_class", or in "label" and the model's file lists none.
  std::string truth{};
  /// As in `FolderOptions`.
  bool margins = false;
  /// After each file of a folder, with how many are finished. An exception from it ends the work.
  std::function<void(const FileEvaluation& file, std::int64_t finished, std::int64_t files)>
      on_file{};
};

struct EvaluationReport {
  /// The counts of all files, added up.
  Evaluation total;
  /// Sorted by path.
  std::vector<FileEvaluation> files;
};

/// Runs a classifying model on a cloud, or on each cloud under a folder, and compares. In a folder
/// it carries on past a file that fails, such as one that has no classes.
PUMICE_API EvaluationReport evaluate(const Runner& runner, const std::filesystem::path& input,
                                     const EvaluationOptions& options = {});

}  // namespace pumice
