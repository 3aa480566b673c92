#pragma once

#include <string>
#include <vector>

namespace pumice::cli {

/// Whether both name one file, through any links, or would once it is made.
bool is_same_file(const std::string& a, const std::string& b);

/// Judges by the first bytes, or by the extension where those cannot be seen.
bool is_model_file(const std::string& path);

/// Throws if the output would replace the input with something less.
void protect_input(const std::string& input, const std::string& output,
                   const std::vector<std::string>& losses);

}  // namespace pumice::cli
