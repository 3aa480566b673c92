#pragma once

// Names the kinds of file that are taken for point clouds, but that Pumice does not read.

#include <filesystem>
#include <string_view>

namespace pumice::detail {

/// Words that follow "it is", or nothing. OBJ's vertices make a table once its columns are named.
std::string_view other_format_by_content(std::string_view bytes, bool has_column_names);
std::string_view other_format_by_name(const std::filesystem::path& path);

}  // namespace pumice::detail
