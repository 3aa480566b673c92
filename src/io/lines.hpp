#pragma once

#include <cstdint>
#include <string_view>

#include <pumice/interrupt.hpp>

#include "core/fail.hpp"

namespace pumice::detail {

/// Walks through text line by line, and through each line word by word.
class Lines {
 public:
  /// Lines end as the first one does: with LF or CRLF, or else with a lone CR.
  explicit Lines(std::string_view text) : rest_(text) {
    const std::size_t end = text.find_first_of("\r\n");
    const std::size_t after = text.find_first_not_of('\r', end);
    if (after != std::string_view::npos && text[after] != '\n') terminator_ = '\r';
  }

  /// Moves to the next line that is not blank. False at the end of the text.
  bool next() {
    while (!rest_.empty()) {
      const std::size_t end = rest_.find(terminator_);
      line_ = rest_.substr(0, end);
      rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + 1);
      if (++number_ % 4096 == 0) check_interrupt();
      const std::size_t length = line_.size();
      while (!line_.empty() && is_blank(line_.back())) line_.remove_suffix(1);
      whole_line_ = line_;
      while (whole_line_.size() < length && whole_line_.data()[whole_line_.size()] == '\t') {
        whole_line_ = {whole_line_.data(), whole_line_.size() + 1};
      }
      skip_blanks();
      if (!line_.empty()) return true;
      if (whole_line_.starts_with('\t')) ++lines_of_tabs_;
    }
    return false;
  }

  /// Takes the line's next word. Empty if there is none.
  std::string_view word() {
    std::size_t length = 0;
    while (length < line_.size() && !is_blank(line_[length])) ++length;
    const std::string_view result = line_.substr(0, length);
    line_.remove_prefix(length);
    skip_blanks();
    return result;
  }

  std::int64_t count_words() const {
    std::int64_t count = 0;
    for (Lines rest = *this; !rest.word().empty();) ++count;
    return count;
  }

  /// The line with its blanks, which may be the tabs around empty cells.
  std::string_view whole_line() const { return whole_line_; }
  /// Counts from 1.
  std::int64_t number() const { return number_; }
  /// How many of the blank lines so far held tabs.
  std::int64_t lines_of_tabs() const { return lines_of_tabs_; }
  /// The words that have not been taken.
  std::string_view line() const { return line_; }
  /// The bytes after this line.
  std::string_view rest() const { return rest_; }

  template <class... Parts>
  [[noreturn]] void fail_here(const Parts&... reason) const {
    fail(ErrorKind::file, "line ", number_, ": ", reason...);
  }

 private:
  /// Padding and DOS's end-of-file mark count as blank.
  static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '\0' || c == '\x1a';
  }
  void skip_blanks() {
    while (!line_.empty() && is_blank(line_.front())) line_.remove_prefix(1);
  }

  std::string_view line_;
  std::string_view whole_line_;
  std::string_view rest_;
  std::int64_t number_ = 0;
  std::int64_t lines_of_tabs_ = 0;
  char terminator_ = '\n';
};

}  // namespace pumice::detail
