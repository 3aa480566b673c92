#pragma once

#include <string>

#include <pumice/survey.hpp>

namespace pumice::cli {

using detail::is_same_file;
using detail::protect_input;

/// Recognises a model by the file's first bytes, or by its extension if they cannot be read.
bool is_model_file(const std::string& path);

}  // namespace pumice::cli
