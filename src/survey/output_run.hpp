#pragma once

// Runs whose output is not a value for each point: a detector's boxes, or all outputs as arrays.

#include "survey/scorer.hpp"

namespace pumice::detail {

/// What a run's output holds.
enum class Product : std::uint8_t { point_values, boxes, arrays };

/// Decides by the model and the output's extension. Throws if the model cannot fill such a file.
Product product_of(const Model& model, const std::filesystem::path& output);

/// Throws unless the options suit boxes or arrays.
void check_output_run(const Model& model, const std::filesystem::path& output,
                      const FileOptions& options);

/// Writes boxes or arrays. `cloud` is the input, if that has been read already.
FileReport run_for_outputs(const ScoringJob& job, std::optional<PointCloud> cloud);

/// Which of a model's outputs of one kind a file holds.
enum class Written : std::uint8_t { first, all };

/// Adds a warning that names the model's other outputs, if there are any.
void warn_of_unwritten(const Model& model, OutputKind kind, Written written, FileReport& report);

}  // namespace pumice::detail
