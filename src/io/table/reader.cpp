#include <algorithm>
#include <cmath>

#include "io/fields.hpp"
#include "io/format_table.hpp"
#include "io/header_text.hpp"
#include "io/numbers.hpp"
#include "io/table/layout.hpp"
#include "io/table/names.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using Kind = CellValue::Kind;

bool is_axis(std::string_view name) { return name == "x" || name == "y" || name == "z"; }

/// Holds numbers or text, as its first value decides. Text is not kept.
class Column {
 public:
  explicit Column(bool must_be_numbers) : has_numbers_(must_be_numbers) {}

  /// False if the value is not of the column's kind.
  bool add(const CellValue& value) {
    has_text_ |= value.kind == Kind::text;
    has_numbers_ |= value.is_number();
    has_values_ |= value.kind != Kind::missing;
    if (has_text_) return !has_numbers_;
    reals_.push_back(value.real);
    if (is_whole_ && value.kind != Kind::whole) wholes_ = {};
    is_whole_ &= value.kind == Kind::whole;
    if (is_whole_) wholes_.push_back(value.whole);
    counts_rows_ &= rows_ == 0 ? value.whole <= 1 : value.whole == last_whole_ + 1;
    always_changes_ &= rows_ == 0 || value.whole != last_whole_;
    is_blank_ &= std::isnan(value.real);
    last_whole_ = value.whole;
    ++rows_;
    return true;
  }

  /// Drops the values of all other rows. `rows` ascend.
  void keep_rows(const std::vector<std::int64_t>& rows) {
    const auto keep = [&](auto& values) {
      if (values.empty()) return;
      for (std::size_t i = 0; i < rows.size(); ++i) values[i] = values[rows[i]];
      values.resize(rows.size());
    };
    if (has_text_) reals_.clear();
    if (has_text_) wholes_.clear();
    keep(reals_);
    keep(wholes_);
  }

  bool has_text() const { return has_text_; }
  bool has_numbers() const { return has_numbers_; }
  bool has_values() const { return has_values_; }
  std::span<const double> reals() const { return reals_; }

  // These four hold for all rows, even those that were dropped.
  bool is_whole() const { return is_whole_; }
  bool is_blank() const { return is_blank_ && rows_ > 0; }
  bool may_name_points() const { return is_whole_ && always_changes_ && rows_ >= 3; }
  /// From 0 or 1.
  bool counts_rows() const { return may_name_points() && counts_rows_; }

  /// The type for a field whose name says nothing.
  DType plain_dtype() const {
    if (!is_whole_ || reals_.empty()) return DType::float64;
    const auto [low, high] = std::ranges::minmax(reals_);
    if (low >= INT32_MIN && high <= INT32_MAX) return DType::int32;
    for (std::size_t row = 0; row < reals_.size(); ++row) {
      if (reals_[row] > 0 && wholes_[row] > INT64_MAX)
        return low < 0 ? DType::float64 : DType::uint64;
    }
    return DType::int64;
  }

  Tensor values(DType dtype) const {
    const Shape shape{std::ssize(reals_)};
    if (is_whole_ && (dtype == DType::int64 || dtype == DType::uint64)) {
      return Tensor::from_host(wholes_.data(), shape, dtype);
    }
    return Tensor::from_vector(reals_, shape).astype(dtype);
  }

 private:
  std::vector<double> reals_;
  /// The same values exactly, while all are written as integers.
  std::vector<std::uint64_t> wholes_;
  std::int64_t rows_ = 0;
  std::uint64_t last_whole_ = 0;
  bool is_whole_ = true;
  bool is_blank_ = true;
  bool counts_rows_ = true;
  bool always_changes_ = true;
  bool has_numbers_;
  bool has_text_ = false;
  bool has_values_ = false;
};

class TableReader {
 public:
  TableReader(std::string_view text, const ReadOptions& options, Pieces* pieces)
      : layout_(find_table_layout(text, options, pieces)), names_(options.columns) {
    metadata_.comments = layout_.comments;
    metadata_.warnings = layout_.warnings;
    if (text.empty()) metadata_.warnings.emplace_back("the file is empty");
    read_header_units(layout_.names, layout_.delimiter, metadata_);
    if (names_.empty() && !layout_.names.empty())
      names_ = names_from_header(layout_.names, metadata_);
    // A spreadsheet may add empty columns.
    while (!names_.empty() && names_.back().empty()) names_.pop_back();
    check_field_count(std::ssize(names_));
    origin_ = !options.columns.empty() ? "the option 'columns' names"
              : names_.empty()         ? "the first row has"
                                       : "the header has";
    for (const std::string& name : names_) columns_.emplace_back(is_axis(name));
  }

  /// Names and types depend on all the values. So reading in pieces takes two passes, and the first
  /// keeps only the rows that decide them.
  PointCloud read(Pieces* pieces) {
    const TableLayout start = layout_;
    const auto read_piece = [&] {
      return read_rows(pieces != nullptr ? std::ssize(layout_.rows.rest()) - pieces->bytes() : 0);
    };
    while (read_piece()) {
      keep_deciding_rows();
      pieces->passed(layout_.rows.rest());
    }
    check_declared_rows();
    warn_of_rows();
    settle_columns();
    if (pieces == nullptr) return make_cloud();

    const auto total = static_cast<double>(rows_);
    layout_ = start;
    rows_ = 0;
    for (keep_rows({}); read_piece(); keep_rows({})) {
      pieces->hand_over(make_cloud(), static_cast<double>(rows_) / total);
    }
    return make_cloud();
  }

 private:
  /// Stops after the row that leaves less than `rest` bytes, and then returns true.
  bool read_rows(std::int64_t rest) {
    Lines& lines = layout_.rows;
    Cells cells;
    while (lines.next()) {
      if (skips(lines)) continue;
      split_cells(lines.whole_line(), layout_.delimiter, cells);
      if (columns_.empty()) start_without_names(cells);
      fit_to_columns(cells);
      for (std::size_t i = 0; i < columns_.size(); ++i) {
        if (!names_.empty() && names_[i] == "_") continue;
        CellValue value = parse_cell(cells[i], layout_.decimal);
        if (value.kind == Kind::text && i + 1 == columns_.size() && columns_[i].has_numbers()) {
          value = parse_before_comment(cells[i]);
        }
        if (value.is_old_spelling && old_spelling_.empty()) old_spelling_ = cells[i];
        if (!columns_[i].add(value)) fail_mixed(i, cells[i]);
      }
      ++rows_;
      if (std::ssize(lines.rest()) < rest) return true;
    }
    return false;
  }

  /// For the last cell of a row such as `1,2,3 # doubtful`.
  CellValue parse_before_comment(std::string_view cell) {
    const std::size_t mark = cell.find(" #");
    if (mark == std::string_view::npos) return {};
    drops_comments_ = true;
    return parse_cell(cell.substr(0, cell.find_last_not_of(' ', mark) + 1), layout_.decimal);
  }

  void keep_rows(const std::vector<std::int64_t>& rows) {
    for (Column& column : columns_) column.keep_rows(rows);
  }

  /// Only the columns that are named together need the same rows. If all kept the same, a wide
  /// table would keep rows in proportion to its columns.
  void keep_deciding_rows() {
    const std::vector<std::span<const double>> values = reals();
    const std::size_t joint = std::min(values.size(), columns_named_together);
    const std::vector<std::int64_t> rows = deciding_rows({values.begin(), values.begin() + joint});
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      columns_[i].keep_rows(i < joint ? rows : deciding_rows({values[i]}));
    }
  }

  /// Empty for a column of text.
  std::vector<std::span<const double>> reals() const {
    std::vector<std::span<const double>> values(columns_.size());
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!columns_[i].has_text()) values[i] = columns_[i].reals();
    }
    return values;
  }

  /// Files that were joined repeat their header, or their count.
  bool skips(const Lines& lines) {
    const std::string_view line = lines.line();
    if (is_empty_row(line)) {
      ++layout_.empty_rows;
      return true;
    }
    if (lines.whole_line() == layout_.header_line) return true;
    if (!layout_.may_be_row(line)) {
      drops_comments_ = true;
      return true;
    }
    if (!layout_.declared_rows) return false;
    const bool has_cells = layout_.delimiter != ' ' &&
                           lines.whole_line().find(layout_.delimiter) != std::string_view::npos;
    if (has_cells && !layout_.has_padded_count) return false;
    const auto count = lone_count(line);
    if (count) *layout_.declared_rows += std::min(*count, INT64_MAX - *layout_.declared_rows);
    return count.has_value();
  }

  void drop_empty_end(Cells& cells, std::size_t least) {
    const auto comment =
        std::find_if(cells.begin() + std::min(least, cells.size()), cells.end(), is_comment);
    drops_comments_ |= comment != cells.end();
    cells.erase(comment, cells.end());
    while (cells.size() > least && cells.back().empty()) cells.pop_back();
  }

  /// Empty cells at the first row's end are missing values, or a spreadsheet's spare columns.
  void start_without_names(Cells cells) {
    const auto width = std::ranges::find_if(cells, is_comment) - cells.begin();
    drop_empty_end(cells, 0);
    check_field_count(std::ssize(cells));
    first_line_ = layout_.rows.number();
    filled_cells_ = cells.size();
    columns_.assign(std::clamp<std::int64_t>(width, 3, max_fields), Column(true));
  }

  void fit_to_columns(Cells& cells) {
    if (cells.size() == columns_.size()) return;
    drop_empty_end(cells, columns_.size());
    if (filled_cells_ >= 3 && cells.size() >= filled_cells_ && cells.size() < columns_.size()) {
      cells.resize(columns_.size());
    }
    if (cells.size() == columns_.size()) return;
    const Lines& lines = layout_.rows;
    const bool is_short = cells.size() < columns_.size();
    lines.fail_here("found ", cells.size(), " values, but ",
                    rows_ == 0 && names_.empty() ? "a point needs" : origin_, " ", columns_.size(),
                    "; ",
                    is_short && rows_ > 0 && lines.rest().empty() ? "the file may be truncated"
                    : !is_short && layout_.delimiter == ','
                        ? "if some commas mark decimals, save the file with semicolons"
                        : "correct the line, or set the option 'delimiter' or 'columns'");
  }

  [[noreturn]] void fail_mixed(std::size_t column, std::string_view cell) const {
    const char other_mark = layout_.decimal == '.' ? ',' : '.';
    const std::string place = names_.empty() || names_[column].empty() ? std::to_string(column + 1)
                                                                       : in_quotes(names_[column]);
    if (parse_cell(cell, layout_.decimal).is_number()) {
      layout_.rows.fail_here("column ", place, " holds both text and the number ", in_quotes(cell),
                             "; correct it, or skip it as _ in the option 'columns'");
    }
    layout_.rows.fail_here(
        "expected a number in column ", place, ", but found ", in_quotes(cell), "; ",
        parse_cell(cell, other_mark).is_number()
            ? "use one decimal mark throughout, and set the option 'decimal' to it"
            : "correct it, or skip the column as _ in the option 'columns'");
  }

  void check_declared_rows() {
    const std::int64_t declared = layout_.declared_rows.value_or(rows_);
    if (declared > rows_) {
      fail(ErrorKind::file, "it is truncated: it declares ", declared, " points, but holds ",
           rows_);
    }
    if (declared < rows_) {
      metadata_.warnings.push_back(low_count_warning(declared, rows_));
    }
  }

  void warn_of_rows() {
    std::int64_t empty_rows = layout_.empty_rows;
    if (layout_.delimiter == '\t') {
      empty_rows += layout_.rows.lines_of_tabs() - layout_.lines_of_tabs_above_header;
    }
    if (empty_rows > 0) {
      metadata_.warnings.push_back(
          join_text("left out ", empty_rows,
                    " row(s) of empty cells; write NaN in those that should keep their place"));
    }
    if (!old_spelling_.empty()) metadata_.warnings.push_back(old_spelling_warning(old_spelling_));
  }

  void check_first_column(std::size_t columns) const {
    // PTS, which declares its rows, fixes the order of the columns.
    if (columns <= 3 || layout_.declared_rows) return;
    const Column& first = columns_[0];
    const char* doubt = nullptr;
    if (first.may_name_points() && !columns_[3].is_whole()) {
      if (!columns_[1].is_whole() && !columns_[2].is_whole()) doubt = "may hold point numbers";
      if (first.counts_rows()) doubt = "counts the rows";
    }
    // Spaces cannot part an empty cell, so there NaN was spelled out.
    if (layout_.delimiter != ' ' && first.is_blank()) doubt = "is empty";
    if (doubt == nullptr) return;
    fail(ErrorKind::file, "line ", first_line_, ": there is no header, and the first column ",
         doubt, "; say which are x, y and z with the option 'columns', such as _,x,y,z");
  }

  void settle_columns() {
    if (columns_.empty()) columns_.assign(3, Column(true));
    if (names_.empty()) {
      std::vector<std::span<const double>> values = reals();
      while (values.size() > std::max<std::size_t>(filled_cells_, 3) &&
             !columns_[values.size() - 1].has_values()) {
        values.pop_back();
      }
      check_first_column(values.size());
      names_ = names_from_values(values, layout_.declared_rows.has_value());
      names_.resize(columns_.size());
    }
    for (std::size_t i = 0; i < columns_.size(); ++i) dtypes_.push_back(dtype_for(i));
  }

  DType dtype_for(std::size_t index) const {
    const Column& column = columns_[index];
    const std::string& name = names_[index];
    if (is_axis(name)) return DType::float64;
    double largest = name == "intensity" ? largest_count(column.reals()) : 0;
    for (std::size_t i = 0; is_color(name) && i < names_.size(); ++i) {
      if (is_color(names_[i])) largest = std::max(largest, largest_count(columns_[i].reals()));
    }
    const std::optional<DType> scaled = scaled_dtype(name, column.is_whole(), largest);
    return scaled ? *scaled : column.plain_dtype();
  }

  PointCloud make_cloud() const {
    PointCloud cloud;
    cloud.metadata() = metadata_;
    cloud.metadata().format = "text";
    if (drops_comments_) cloud.metadata().omitted.emplace_back("comments among the rows");
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      if (names_[i].empty() && !column.has_values()) continue;
      const std::string name = names_[i].empty() ? join_text("column_", i) : names_[i];
      if (name == "_") {
        cloud.metadata().omitted.push_back(skipped_column(i));
      } else if (column.has_text()) {
        cloud.metadata().omitted.push_back("text column " + in_quotes(name));
      } else {
        cloud.add(name, column.values(dtypes_[i]));
      }
    }
    return cloud;
  }

  TableLayout layout_;
  /// Empty until the end, if the file has no header.
  std::vector<std::string> names_;
  /// What set the number of columns, for a message.
  std::string_view origin_;
  std::vector<Column> columns_;
  std::vector<DType> dtypes_;
  CloudMetadata metadata_;
  std::int64_t rows_ = 0;
  std::int64_t first_line_ = 0;
  /// Without names, the first row's cells up to the last that is not empty.
  std::size_t filled_cells_ = 0;
  std::string old_spelling_;
  bool drops_comments_ = false;
};

}  // namespace

PointCloud parse_table(std::string_view text, const ReadOptions& options, Pieces* pieces) {
  return TableReader(text, options, pieces).read(pieces);
}

}  // namespace pumice::detail
