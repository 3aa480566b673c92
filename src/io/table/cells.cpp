#include "io/table/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include <fast_float/fast_float.h>

#include "io/fields.hpp"
#include "io/numbers.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using Kind = CellValue::Kind;

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view trimmed(std::string_view text) {
  for (;;) {
    while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
    if (text.starts_with(no_break_space)) {
      text.remove_prefix(no_break_space.size());
    } else if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else {
      return text;
    }
  }
}

/// Where the quotes that open at `at` close; a doubled quote does not count. `at` if they do not.
std::size_t closing_quote(std::string_view line, std::size_t at) {
  for (std::size_t end = at + 1; end < line.size(); ++end) {
    if (line[end] != '"') continue;
    if (end + 1 == line.size() || line[end + 1] != '"') return end;
    ++end;
  }
  return at;
}

CellValue parse_plain(std::string_view cell, char decimal) {
  CellValue value;
  const char* first = cell.data();
  const char* end = first + cell.size();
  const fast_float::parse_options format(fast_float::chars_format::general, decimal);
  const auto [stop, error] = fast_float::from_chars_advanced(first, end, value.real, format);
  const bool is_underflow = error == std::errc::result_out_of_range && std::isfinite(value.real);
  if (stop != end || (error != std::errc() && !is_underflow)) return {};
  value.kind = Kind::real;
  if (value.real != std::rint(value.real)) return value;
  const bool is_negative = cell.starts_with('-');
  const auto whole = std::from_chars(first + (is_negative ? 1 : 0), end, value.whole);
  if (whole.ptr != end || whole.ec != std::errc()) return value;
  if (is_negative && value.whole > std::uint64_t{1} << 63) return value;
  if (is_negative) value.whole = -value.whole;
  value.kind = Kind::whole;
  return value;
}

/// Drops the marks between groups of three digits. Leaves digits that are grouped otherwise.
std::string ungrouped(std::string_view number, char decimal) {
  const std::size_t sign = number.starts_with('-') ? 1 : 0;
  const std::size_t lead = std::min(number.find_first_not_of("0123456789", sign), number.size());
  if (lead == sign || lead > sign + 3 || number[sign] == '0') return std::string(number);
  const std::array<std::string_view, 6> marks{
      decimal == '.' ? "," : ".", " ", "'", no_break_space, "\xe2\x80\xaf", "\xe2\x80\x99"};
  std::string result(number.substr(0, lead));
  std::string_view rest = number.substr(lead);
  for (const std::string_view mark : marks) {
    while (rest.starts_with(mark) && rest.size() >= mark.size() + 3) {
      const std::string_view group = rest.substr(mark.size(), 3);
      if (!std::ranges::all_of(group, is_digit)) return std::string(number);
      result += group;
      rest.remove_prefix(mark.size() + 3);
    }
  }
  return rest.empty() || rest[0] == decimal ? result + std::string(rest) : std::string(number);
}

}  // namespace

void split_cells(std::string_view line, char delimiter, Cells& cells) {
  cells.clear();
  const auto is_delimiter = [&](char c) { return delimiter == ' ' ? is_blank(c) : c == delimiter; };
  for (std::size_t at = 0; std::ssize(cells) <= max_fields; ++at) {
    while (at < line.size() && is_blank(line[at]) && (delimiter == ' ' || line[at] != delimiter))
      ++at;
    if (at == line.size() && delimiter == ' ') return;
    const std::size_t start = at;
    if (at < line.size() && line[at] == '"') at = closing_quote(line, at);
    while (at < line.size() && !is_delimiter(line[at])) ++at;
    std::string_view cell = trimmed(line.substr(start, at - start));
    if (cell.size() >= 2 && cell.front() == cell.back() && (cell[0] == '"' || cell[0] == '\'')) {
      cell = trimmed(cell.substr(1, cell.size() - 2));
    }
    cells.push_back(cell);
    if (at == line.size()) return;
  }
}

bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return line.starts_with("//") || line.starts_with('%');
  constexpr std::array<std::string_view, 10> spreadsheet_errors{
      "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "##,", "##;"};
  // A cell that is too narrow for its number is a run of marks.
  while (line.starts_with("###")) line.remove_prefix(1);
  return std::ranges::none_of(spreadsheet_errors,
                              [&](auto error) { return line.starts_with(error); });
}

std::string_view without_comment_mark(std::string_view line) {
  if (!is_comment(line)) return line;
  return trimmed(line.substr(std::min(line.find_first_not_of("#/%"), line.size())));
}

bool is_empty_row(std::string_view line) {
  return line.find_first_not_of(",;|\" \t") == std::string_view::npos;
}

CellValue parse_cell(std::string_view cell, char decimal) {
  if (const CellValue value = parse_plain(cell, decimal); value.is_number()) return value;

  constexpr std::array<std::string_view, 9> missing{"",     "na", "n/a", "#n/a",     "null",
                                                    "none", "-",  "?",   "-nan(ind)"};
  std::string text = lower_case(cell);
  if (std::ranges::count(missing, text) > 0) {
    return {Kind::missing, std::numeric_limits<double>::quiet_NaN()};
  }
  if (const auto old = parse_old_spelling(cell, decimal)) return {Kind::real, *old, 0, true};
  if (text == "true") return {Kind::whole, 1, 1};
  if (text == "false") return {Kind::whole, 0, 0};
  constexpr std::string_view minus_sign = "\xe2\x88\x92";
  if (text.starts_with(minus_sign)) text.erase(0, minus_sign.size() - 1)[0] = '-';
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  return parse_plain(ungrouped(text, decimal), decimal);
}

}  // namespace pumice::detail
