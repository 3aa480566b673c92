#pragma once

// Splits a line of a text table into cells, and reads numbers as people write them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pumice::detail {

/// Like a space, it is trimmed from the ends of a cell.
inline constexpr std::string_view no_break_space = "\xc2\xa0";

using Cells = std::vector<std::string_view>;

/// Drops the blanks and quotes around each cell. A space as `delimiter` stands for any run of
/// blanks. Stops a little past the most fields that a cloud may have.
void split_cells(std::string_view line, char delimiter, Cells& cells);

/// A line that starts with #, // or %, but not with a spreadsheet's error value.
bool is_comment(std::string_view line);
std::string_view without_comment_mark(std::string_view line);

/// Whether a line holds nothing but delimiters and quotes, as a spreadsheet's empty row does.
bool is_empty_row(std::string_view line);

struct CellValue {
  enum class Kind : std::uint8_t { whole, real, missing, text };

  Kind kind = Kind::text;
  double real = 0;
  /// Exact, where `real` may not be. A negative one is in two's complement.
  std::uint64_t whole = 0;
  bool is_old_spelling = false;

  bool is_number() const { return kind == Kind::whole || kind == Kind::real; }
};

/// Digits may be grouped in threes by the other mark, a space or an apostrophe.
CellValue parse_cell(std::string_view cell, char decimal);

}  // namespace pumice::detail
