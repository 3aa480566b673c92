#include "io/table/layout.hpp"

#include <algorithm>

#include "io/numbers.hpp"
#include "io/table/names.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t most_lines_above = 10'000;
constexpr std::string_view point_without_position = "a point without a position";
/// A comma may be a decimal mark and a space may be padding, so they come last.
constexpr std::string_view usual_delimiters = "\t;|, ";

Cells cells_of(std::string_view line, char delimiter) {
  Cells cells;
  split_cells(line, delimiter, cells);
  return cells;
}

bool is_number(std::string_view cell) {
  return parse_cell(cell, '.').is_number() || parse_cell(cell, ',').is_number();
}

bool is_text(std::string_view cell) {
  return parse_cell(cell, '.').kind == CellValue::Kind::text && !is_number(cell);
}

/// How a line splits best.
struct Split {
  char delimiter = ' ';
  std::int64_t numbers = -1;
  std::int64_t words = 0;

  /// A title may hold a few numbers, and a damaged row may hold a few words.
  bool is_row() const { return numbers >= 2 && numbers > words; }
};

Split best_split(std::string_view line, std::string_view delimiters) {
  line = line.substr(0, line.find(" #"));
  Split best;
  for (const char delimiter : delimiters) {
    Split split{delimiter, 0, 0};
    const Cells cells = cells_of(line, delimiter);
    for (const std::string_view cell : cells) {
      if (parse_cell(cell, '.').kind == CellValue::Kind::missing) continue;
      ++(is_number(cell) ? split.numbers : split.words);
    }
    if (split.numbers >= 3 && split.words == 0) return split;
    // Commas within decimal numbers give many cells, but leave words between them.
    const bool is_clear =
        split.numbers >= 3 || (split.numbers > 0 && split.words == 0 && cells.size() >= 3);
    if (is_clear && delimiter != ',' && delimiter != ' ') return split;
    if (split.numbers > best.numbers) best = split;
  }
  return best;
}

std::vector<std::string> header_names(const Cells& cells, char delimiter) {
  std::vector<std::string> names;
  for (const std::string_view cell : cells) {
    std::string name;
    for (std::size_t at = 0; at < cell.size(); at += cell.substr(at, 2) == "\"\"" ? 2 : 1) {
      name += cell[at];
    }
    name = as_utf8(name);
    // "X [m] Y [m]" splits into twice as many cells at its spaces.
    if (delimiter == ' ' && !names.empty() && (name.starts_with('[') || name.starts_with('('))) {
      names.back().append(" ").append(name);
    } else {
      names.push_back(name);
    }
  }
  return names;
}

/// Takes the line as the header, if it names x, y and z.
bool take_header(std::string_view line, TableLayout& layout, std::string_view delimiters) {
  for (const char delimiter : delimiters) {
    const Cells cells = cells_of(without_comment_mark(line), delimiter);
    std::vector<std::string> names = header_names(cells, delimiter);
    if (!find_axes(names) || std::ranges::any_of(cells, is_number)) continue;
    layout.names = std::move(names);
    layout.header_line = line;
    layout.starts_with_label |= !is_comment(line) && axis_of(layout.names[0]) < 0;
    layout.delimiter = delimiter;
    return true;
  }
  return false;
}

/// pandas numbers the columns of an array that has no names.
bool is_numbered_header(Lines lines, char delimiter) {
  Cells cells = cells_of(lines.whole_line(), delimiter);
  const bool has_index = cells[0].empty();
  if (has_index) cells.erase(cells.begin());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i)) return false;
  }
  return delimiter != ' ' && lines.next() && std::ranges::count(lines.line(), '.') >= 3;
}

/// The first cell that only one mark can read decides.
char find_decimal(Lines lines, char delimiter, Pieces* pieces) {
  std::optional<std::pair<Lines, std::string_view>> doubtful;
  Cells cells;
  while (lines.next()) {
    if (pieces != nullptr) pieces->passed(lines.rest());
    if (is_comment(lines.line())) continue;
    split_cells(lines.whole_line(), delimiter, cells);
    for (const std::string_view cell : cells) {
      if (cell.find_first_of(".,") == std::string_view::npos) continue;
      const bool takes_point = parse_cell(cell, '.').is_number();
      const bool takes_comma = parse_cell(cell, ',').is_number();
      if (takes_point != takes_comma) return takes_point ? '.' : ',';
      if (takes_comma && !doubtful && cell.find(',') != std::string_view::npos) {
        doubtful.emplace(lines, cell);
      }
    }
  }
  if (!doubtful) return '.';
  doubtful->first.fail_here(
      "the comma in ", in_quotes(doubtful->second),
      " may mark decimals or thousands; set the option 'decimal' to ',' or '.'");
}

class LayoutFinder {
 public:
  LayoutFinder(std::string_view text, const ReadOptions& options, Pieces* pieces)
      : options_(options), pieces_(pieces), layout_{Lines(text)} {
    layout_.starts_with_label = !options.columns.empty() && options.columns[0] == "_";
    if (options.delimiter != 0) delimiters_ = std::string(1, options.delimiter);
  }

  TableLayout find() {
    for (Lines lines = layout_.rows; lines.next(); layout_.rows = lines) {
      if (is_empty_row(lines.line())) {
        ++layout_.empty_rows;
        continue;
      }
      if (starts_rows(lines)) return finish(lines);
      if (std::ssize(above_) > most_lines_above) fail_without_rows();
      note_line_above(lines);
    }
    if (!layout_.names.empty()) take_rows_without_position({});
    note_titles();
    if (layout_.names.empty() && last_title_) fail_without_rows();
    layout_.decimal = settle_decimal();
    return layout_;
  }

 private:
  /// A line above the first row with a position: a title, a comment, or a row without one.
  struct LineAbove {
    Lines line;
    /// The reader's place and count of empty rows, if the rows were to start here.
    Lines start;
    std::int64_t empty_rows = 0;
  };

  [[noreturn]] static void fail_without_rows() {
    fail(ErrorKind::file, "it is text, but no line holds three numbers; if they are parted by ",
         "something unusual, set the option 'delimiter'");
  }

  bool has_firm_header() const {
    return !layout_.names.empty() && !is_comment(layout_.header_line);
  }

  bool starts_rows(const Lines& lines) {
    if (!layout_.may_be_row(lines.line()) || lone_count(lines.line())) return false;
    const Split split = best_split(lines.whole_line(), delimiters_);
    if (has_firm_header()) {
      // Units or a rule may lie between the header and the rows.
      const Split own = best_split(lines.whole_line(), {&layout_.delimiter, 1});
      if (own.numbers < 3 && own.words > 0 && split.numbers > own.numbers)
        layout_.delimiter = split.delimiter;
      return split.numbers > 0;
    }
    if (!split.is_row() && !is_repeated(lines, split)) return false;
    // A header's names may hold numbers between spaces.
    if (TableLayout trial{lines}; take_header(lines.whole_line(), trial, delimiters_)) return false;
    layout_.delimiter = split.delimiter;
    return true;
  }

  /// Whether the next line has the same form, so that this one is no title, despite its words.
  bool is_repeated(Lines lines, const Split& split) const {
    if (split.numbers < 1 || !lines.next()) return false;
    const Split next = best_split(lines.whole_line(), delimiters_);
    return next.numbers >= 3 && next.delimiter == split.delimiter &&
           (split.numbers >= 2 || split.delimiter != ' ') &&
           next.numbers + next.words == split.numbers + split.words;
  }

  void note_line_above(const Lines& lines) {
    const std::string_view line = lines.line();
    if (line.size() == 5 && lower_case(line).starts_with("sep=") && options_.delimiter == 0) {
      delimiters_ = std::string(1, line[4]);
    } else if (const auto count = lone_count(line);
               count && lines.whole_line().find_first_of("\t;|,") == std::string_view::npos) {
      layout_.declared_rows = count;
    } else if (const std::string_view whole = is_comment(line) ? line : lines.whole_line();
               !has_firm_header() &&
               take_header(whole, layout_, delimiters_ + std::string(usual_delimiters))) {
      titles_above_header_ = above_.size();
      layout_.empty_rows = 0;
      layout_.lines_of_tabs_above_header = lines.lines_of_tabs();
    } else {
      above_.push_back({lines, layout_.rows, layout_.empty_rows});
      return;
    }
    surely_titles_ = above_.size();
  }

  /// Whether the line would be read as a row further down. Only a column of labels may hold text.
  bool is_row_without_position(const Cells& cells, const Cells& first_row) const {
    const auto& names = options_.columns.empty() ? layout_.names : options_.columns;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (!is_text(cells[i])) continue;
      if (i > 0 && is_comment(cells[i])) break;
      if (i >= names.size() || axis_of(names[i]) >= 0 || cells.size() < 3) return false;
      if (names[i] != "_" && i < first_row.size() && is_number(first_row[i])) return false;
    }
    return cells.size() > 1;
  }

  /// A row such as `2,,` is a count that went through a spreadsheet, if that many rows follow.
  bool is_padded_count(Lines lines) const {
    const auto count = lone_count(lines.line());
    if (!count || has_firm_header() || layout_.declared_rows) return false;
    std::int64_t rows = 0;
    while (lines.next() && !lone_count(lines.line())) {
      if (pieces_ != nullptr) pieces_->passed(lines.rest());
      rows += is_empty_row(lines.line()) || is_comment(lines.line()) ? 0 : 1;
    }
    return rows == *count && rows > 0;
  }

  /// Moves the start of the rows up, over those that have too few numbers to be known by
  /// themselves. False if there are none.
  bool take_rows_without_position(const Cells& first_row) {
    const std::size_t lines_above = above_.size();
    for (std::size_t i = lines_above; i-- > surely_titles_;) {
      const Lines line = above_[i].line;
      if (!layout_.may_be_row(line.line())) continue;
      const Cells cells = cells_of(line.whole_line(), layout_.delimiter);
      if (!is_row_without_position(cells, first_row)) break;
      if (is_padded_count(line)) {
        doubt(line, "the count of points", point_without_position);
        return above_.size() < lines_above;
      }
      if (layout_.names.empty() && is_text(cells[0]))
        doubt(line, point_without_position, "a title");
      if (i == surely_titles_ && has_firm_header() && std::ranges::count(cells, "-") >= 3) {
        doubt(line, point_without_position, "a row of units");
      }
      layout_.rows = above_[i].start;
      layout_.empty_rows = above_[i].empty_rows;
      above_.erase(above_.begin() + static_cast<std::ptrdiff_t>(i), above_.end());
    }
    for (std::size_t i = surely_titles_; i < above_.size(); ++i) {
      if (may_be_point(above_[i].line, first_row))
        doubt(above_[i].line, "a title", point_without_position);
    }
    return above_.size() < lines_above;
  }

  /// Whether a title may be a damaged row. Units under a header leave no axis empty.
  bool may_be_point(const Lines& title, const Cells& first_row) const {
    if (!layout_.may_be_row(title.line())) return false;
    const Cells cells = cells_of(title.whole_line(), layout_.delimiter);
    if (cells.size() == 1) return is_number(cells[0]) && !lone_count(title.line());
    if (is_row_without_position(cells, first_row)) return true;
    if (!has_firm_header() || cells.size() != layout_.names.size()) return false;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (axis_of(layout_.names[i]) >= 0 && !is_text(cells[i])) return true;
    }
    return false;
  }

  /// Only the first is reported.
  void doubt(const Lines& line, std::string_view taken_as, std::string_view other) {
    if (!layout_.warnings.empty()) return;
    layout_.warnings.push_back(join_text("line ", line.number(), ": took ", in_quotes(line.line()),
                                         " for ", taken_as, ", though it may be ", other));
  }

  void note_titles() {
    for (std::size_t i = 0; i < above_.size(); ++i) {
      const std::string_view line = above_[i].line.line();
      if (const auto count = lone_count(line)) {
        layout_.declared_rows = count;
        layout_.has_padded_count = true;
        continue;
      }
      layout_.comments.push_back(as_utf8(without_comment_mark(line)));
      if (!is_comment(line) && i >= titles_above_header_) last_title_ = above_[i].line;
    }
  }

  /// Without names for x, y and z, the header is a line just above the rows with a word for each.
  void check_unknown_header(std::size_t columns) {
    if (!last_title_ || !options_.columns.empty()) return;
    const Cells cells = cells_of(last_title_->whole_line(), layout_.delimiter);
    const auto words = std::ranges::count_if(cells, [](auto cell) { return !cell.empty(); });
    // With spaces, a title of as many words cannot be told from a header, unless it names an axis.
    const auto is_axis = [](std::string_view cell) { return axis_of(cell) >= 0; };
    if (layout_.delimiter == ' ' && std::ranges::none_of(cells, is_axis)) return;
    if (words < 3 || cells.size() != columns) return;
    last_title_->fail_here("the header ", in_quotes(last_title_->line()),
                           " does not name x, y and z; name each column with the option 'columns'");
  }

  TableLayout finish(const Lines& first_row) {
    const Cells cells = cells_of(first_row.whole_line(), layout_.delimiter);
    const bool starts_higher = take_rows_without_position(cells);
    note_titles();
    if (!has_firm_header() && layout_.names.size() != cells.size() && !layout_.names.empty()) {
      layout_.comments.push_back(as_utf8(without_comment_mark(layout_.header_line)));
      layout_.names.clear();
    }
    if (layout_.names.empty() && !starts_higher &&
        is_numbered_header(first_row, layout_.delimiter)) {
      first_row.fail_here(
          "found ", in_quotes(first_row.line()), ", which may be a point or the ",
          "numbers of the columns; put a header such as x,y,z above it or in its place");
    }
    if (layout_.names.empty()) check_unknown_header(cells.size());
    layout_.decimal = settle_decimal();
    return layout_;
  }

  char settle_decimal() const {
    if (options_.decimal != 0) return options_.decimal;
    return find_decimal(layout_.rows, layout_.delimiter, pieces_);
  }

  const ReadOptions& options_;
  Pieces* pieces_;
  TableLayout layout_;
  std::string delimiters_{usual_delimiters};
  std::vector<LineAbove> above_;
  std::size_t titles_above_header_ = 0;
  /// Those above a header or a count.
  std::size_t surely_titles_ = 0;
  std::optional<Lines> last_title_;
};

}  // namespace

bool TableLayout::may_be_row(std::string_view line) const {
  if (!is_comment(line)) return true;
  if (!starts_with_label || line.size() < 2 || line[0] != '#' || line[1] == ' ') return false;
  return best_split(line, usual_delimiters).numbers >= 3;
}

std::optional<std::int64_t> lone_count(std::string_view line) {
  const std::string_view digits = line.substr(0, line.find_first_not_of("0123456789"));
  std::int64_t count = 0;
  if (!is_empty_row(line.substr(digits.size())) || !parse_number(digits, DType::int64, &count)) {
    return std::nullopt;
  }
  return count;
}

TableLayout find_table_layout(std::string_view text, const ReadOptions& options, Pieces* pieces) {
  return LayoutFinder(text, options, pieces).find();
}

}  // namespace pumice::detail
