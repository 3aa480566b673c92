#pragma once

#include <sstream>
#include <string>

namespace pumice::detail {

/// Whether code built for `architectures`, CMake's list with spaces between, runs on a GPU whose
/// compute capability is `gpu`, as in 86. A word that names no number, such as "all", is trusted.
inline bool has_code_for(const std::string& architectures, int gpu) {
  std::istringstream words(architectures);
  for (std::string word; words >> word;) {
    const std::size_t digits = word.find_first_not_of("0123456789");
    if (digits == 0) return true;
    const int built = std::stoi(word);
    const char suffix = digits < word.size() ? word[digits] : '-';
    // PTX serves every later GPU, and machine code the rest of its family; 90a serves only 90.
    const bool is_portable = suffix == '-' && !word.ends_with("-real");
    const bool serves_family = suffix != 'a' && gpu / 10 == built / 10;
    if (gpu == built || (gpu > built && (is_portable || serves_family))) return true;
  }
  return false;
}

}  // namespace pumice::detail
