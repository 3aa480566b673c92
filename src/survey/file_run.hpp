#pragma once

#include <optional>

#include <pumice/survey.hpp>

namespace pumice::detail {

/// `run_file`, for a file with a margin or for one that has been read already.
FileReport run_file_with(const Runner& runner, const std::filesystem::path& input,
                         const std::filesystem::path& output, const FileOptions& options,
                         const Margin& margin, std::optional<PointCloud> cloud = {});

/// Throws if no run could write this output with these options.
void check_output(const Model& model, const std::filesystem::path& output,
                  const FileOptions& options);

}  // namespace pumice::detail
