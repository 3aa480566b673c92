#pragma once

#include <pumice/survey.hpp>

namespace pumice::detail {

/// Records how a finished output was made, for `is_up_to_date`. Does nothing on a file system
/// without extended attributes, where file times alone then decide.
void write_stamp(const Runner& runner, const std::filesystem::path& input,
                 const std::vector<std::filesystem::path>& neighbors,
                 const std::filesystem::path& output, const FileOptions& options);

/// Whether `write_stamp` has marked this file as an output.
bool has_stamp(const std::filesystem::path& file);
/// Whether `write_stamp` would work here. `path` must be a folder, or a file without a stamp.
bool can_store_stamps(const std::filesystem::path& path);

}  // namespace pumice::detail
