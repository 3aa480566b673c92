#pragma once

#include <pumice/survey.hpp>

namespace pumice::detail {

/// Tells `is_up_to_date` how a finished output was made. Does nothing on a file system without
/// extended attributes, where times alone then decide.
void note_recipe(const Runner& runner, const std::filesystem::path& input,
                 const std::vector<std::filesystem::path>& neighbors,
                 const std::filesystem::path& output, const FileOptions& options);

/// Whether `note_recipe` has marked this file as an output.
bool has_recipe(const std::filesystem::path& file);
/// Whether `note_recipe` would have any effect here. For a folder, or a file without a recipe.
bool keeps_recipes(const std::filesystem::path& path);

}  // namespace pumice::detail
