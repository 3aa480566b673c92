#pragma once

#include <pumice/survey.hpp>

namespace pumice::detail {

/// Text that changes whenever the file is written to, or another takes its name. Take it before
/// reading the file. It is empty for anything but a regular file.
std::string identity_of(const std::filesystem::path& file);

std::uint32_t checksum_of(std::string_view bytes);

/// Records what a finished output was made from and how, for `is_up_to_date`. `identity` is the
/// input's.
void write_stamp(const Runner& runner, const std::string& identity, const Margin& margin,
                 const std::filesystem::path& output, const FileOptions& options);

/// Whether `write_stamp` has marked this file as an output.
bool has_stamp(const std::filesystem::path& file);
/// Whether the file system of this folder has extended attributes.
bool has_attributes(const std::filesystem::path& folder);

}  // namespace pumice::detail
