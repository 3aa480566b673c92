#pragma once

// Finds where a text table's rows start, and how they are written.

#include <optional>

#include <pumice/io/formats.hpp>

#include "io/lines.hpp"
#include "io/pieces.hpp"
#include "io/table/cells.hpp"

namespace pumice::detail {

struct TableLayout {
  /// `next` gives the first row.
  Lines rows;
  char delimiter = ' ';
  char decimal = '.';
  /// The header's cells. Empty if there is no header.
  std::vector<std::string> names{};
  std::string_view header_line{};
  /// From a line that holds only a count, as PTS has.
  std::optional<std::int64_t> declared_rows{};
  /// Titles and comments above the rows.
  std::vector<std::string> comments{};
  /// Whether the first column is named, and is not an axis.
  bool starts_with_label = false;
  /// Whether a spreadsheet put empty cells after the count.
  bool has_padded_count = false;
  /// Rows of nothing but delimiters, between the header and the first row.
  std::int64_t empty_rows = 0;
  std::int64_t lines_of_tabs_above_header = 0;
  std::vector<std::string> warnings{};

  /// False for a comment, unless its mark only starts a label such as "#12".
  bool may_be_row(std::string_view line) const;
};

TableLayout find_table_layout(std::string_view text, const ReadOptions& options, Pieces* pieces);

/// The count, if the line holds nothing else.
std::optional<std::int64_t> lone_count(std::string_view line);

}  // namespace pumice::detail
