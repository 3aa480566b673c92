#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/dtype.hpp>

namespace pumice::detail {

/// Parses all of `word` into the element at `target`, whatever the locale. False if it is no number
/// or `dtype` cannot hold it. An integer may be written as a float, such as 2.55e2.
bool parse_number(std::string_view word, DType dtype, void* target);

/// NaN or infinity as old C libraries print them, such as -1.#IND, 1.#INF00 or NaNQ.
std::optional<double> parse_old_spelling(std::string_view word, char decimal = '.');

/// `parse_number` for a file's values, which also takes the old spellings.
class ValueParser {
 public:
  bool parse(std::string_view word, DType dtype, void* target) {
    return parse_number(word, dtype, target) || parse_old(word, dtype, target);
  }
  /// Adds a warning if there was an old spelling.
  void report(std::vector<std::string>& warnings) const;

 private:
  bool parse_old(std::string_view word, DType dtype, void* target);

  std::string first_old_spelling_;
};

std::string old_spelling_warning(std::string_view word);

/// Appends the element at `source`, at any alignment, with the fewest digits that read back as it.
/// A whole float ends in ".0".
void append_number(std::string& text, DType dtype, const void* source);

}  // namespace pumice::detail
