#pragma once

// What runs and evaluations of a folder have in common.

#include <pumice/survey.hpp>

namespace pumice::detail {

/// The path with its links resolved, or as it is if one of them is broken.
std::filesystem::path resolved(const std::filesystem::path& path);
bool is_file(const std::filesystem::path& path);

/// The clouds under `input` but outside the output folder, if there is one, sorted.
std::vector<std::filesystem::path> find_clouds(const std::filesystem::path& input,
                                               const std::filesystem::path& output = {});

/// Does one file's work, and gives the message of its failure or nothing, so that the other files
/// still run. A callback's exception passes through.
std::string failure_of(const std::function<void()>& work);

/// Reads each file to find where it lies, and sets the error of one that cannot be read.
MarginOf find_margins(const Runner& runner, std::vector<FileOutcome>& files,
                      const FileOptions& options);

inline Margin no_margin(std::size_t /*file*/) { return {}; }

}  // namespace pumice::detail
