#include "io/table/names.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/header_text.hpp"
#include "io/table/cells.hpp"
#include "io/text.hpp"
#include "io/units.hpp"

namespace pumice::detail {
namespace {

/// The names of each axis, the surest first.
constexpr std::array<std::array<std::string_view, 9>, 3> axis_names{{
    {"x", "easting", "east", "longitude", "lon", "long", "lng", "points:0", "pos_x"},
    {"y", "northing", "north", "latitude", "lat", "points:1", "pos_y"},
    {"z", "elevation", "elev", "altitude", "alt", "height", "points:2", "pos_z"},
}};

/// Where a name's unit starts, as in "X (mm)", "X [mm]" or "x_mm"; else its size.
std::size_t unit_start(std::string_view name) {
  if (const std::size_t bracket = name.find_first_of("(["); bracket < name.size()) return bracket;
  const std::size_t mark = name.find_first_of("_ /");
  if (mark == std::string_view::npos) return name.size();
  // "x_in" is as likely to be an input, and "z_m2" is in no unit of length.
  const std::string rest = lower_case(name.substr(mark + 1));
  const bool is_unit = rest != "in" && rest.find_first_of("0123456789") == std::string::npos &&
                       unit_named(rest).is_known();
  return is_unit ? mark : name.size();
}

/// In lower case, and without a unit.
std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name.substr(0, unit_start(name)));
  while (bare.ends_with(' ') || bare.ends_with('_')) bare.pop_back();
  return bare;
}

Unit unit_of(std::string_view name) {
  const std::string_view words = name.substr(unit_start(name));
  if (lower_case(words).find("deg") != std::string::npos || bare_name(name).starts_with("lat")) {
    return {CoordinateUnit::degree};
  }
  return unit_named(words);
}

/// The units in a line such as "m,m,ft" below the header, which the comments hold. Else none.
std::vector<Unit> row_of_units(const std::vector<std::string>& comments, std::size_t columns,
                               char delimiter) {
  if (comments.empty()) return {};
  Cells cells;
  split_cells(comments.back(), delimiter, cells);
  if (cells.size() < 3 || cells.size() > columns) return {};
  std::vector<Unit> units(columns);
  std::ranges::transform(cells, units.begin(), unit_named);
  return units;
}

bool is_usual_name(std::string_view lower) {
  constexpr std::array<std::string_view, 11> usual{
      "intensity", "red", "green", "blue", "r", "g", "b", "nx", "ny", "nz", "classification"};
  return std::ranges::count(usual, lower) > 0;
}

bool is_byte_column(std::span<const double> values) { return largest_count(values) <= UINT8_MAX; }

using Columns = std::span<const std::span<const double>>;

bool starts_with_normals(Columns columns) {
  if (columns.size() < 3) return false;
  bool has_unit_length = false;
  for (std::size_t row = 0; row < columns[0].size(); ++row) {
    const double length = std::hypot(columns[0][row], columns[1][row], columns[2][row]);
    if (length > 0 && std::abs(length - 1) > 0.02) return false;
    has_unit_length |= length > 0;
  }
  return has_unit_length;
}

/// More than three columns of bytes could hold the colour anywhere, unless the last is opaque
/// alpha.
bool starts_with_color(Columns columns) {
  const auto bytes = std::ranges::find_if_not(columns, is_byte_column) - columns.begin();
  if (bytes <= 3) return bytes == 3;
  return starts_with_normals(columns.subspan(3)) ||
         (bytes == 4 && std::ranges::all_of(columns[3], [](double v) { return v == 255; }));
}

}  // namespace

int axis_of(std::string_view name) {
  const std::string bare = bare_name(name);
  for (int axis = 0; axis < 3; ++axis) {
    if (!bare.empty() && std::ranges::count(axis_names[axis], bare) > 0) return axis;
  }
  return -1;
}

std::optional<std::array<std::size_t, 3>> find_axes(const std::vector<std::string>& names) {
  std::vector<std::string> bare(names.size());
  std::ranges::transform(names, bare.begin(), bare_name);
  std::array<std::size_t, 3> columns{};
  for (int axis = 0; axis < 3; ++axis) {
    auto found = std::ranges::find(names, axis_names[axis][0]) - names.begin();
    for (const std::string_view name : axis_names[axis]) {
      if (found == std::ssize(names) && !name.empty()) {
        found = std::ranges::find(bare, name) - bare.begin();
      }
    }
    if (found == std::ssize(names)) return std::nullopt;
    columns[axis] = found;
  }
  return columns;
}

void read_header_units(const std::vector<std::string>& names, char delimiter,
                       CloudMetadata& metadata) {
  const auto axes = find_axes(names);
  if (!axes) return;
  const std::vector<Unit> row = row_of_units(metadata.comments, names.size(), delimiter);
  const bool has_row = !row.empty() && std::ranges::all_of(*axes, [&](std::size_t column) {
    return row[column].is_known();
  });
  std::array<Unit, 3> units;
  std::ranges::transform(*axes, units.begin(), [&](std::size_t column) {
    return has_row ? row[column] : unit_of(names[column]);
  });
  const auto [x, y, z] = units;
  if (x.is_known() && y.is_known() && x.metres != y.metres) {
    metadata.warnings.emplace_back(
        "the header gives x and y different units; y's is used for both");
  }
  set_units(metadata, y.is_known() ? y : x, z);
}

std::vector<std::string> names_from_header(std::vector<std::string> names,
                                           CloudMetadata& metadata) {
  const std::array<std::size_t, 3> axes = *find_axes(names);
  const bool is_upper_case = std::ranges::none_of(names, [](const std::string& name) {
    return std::ranges::any_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  });
  const std::set<std::string> given(names.begin(), names.end());
  std::set<std::string> taken{"x", "y", "z"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::string& name = names[i];
    if (const auto axis = std::ranges::find(axes, i); axis != axes.end()) {
      name = column_name(axis - axes.begin());
      continue;
    }
    if (name.empty()) continue;
    if (name.starts_with('\'') && is_formula(name.substr(1))) name.erase(0, 1);
    const std::string lower = lower_case(name);
    if ((is_upper_case || is_usual_name(lower)) && !given.contains(lower)) name = lower;
    const std::string wanted = name;
    while (!taken.insert(name).second) name += join_text('_', i);
    // Names that lost their letters have a warning of their own.
    if (name != wanted && wanted.find("\ufffd") == std::string::npos) {
      metadata.warnings.push_back(repeated_name_warning(wanted, name));
    }
  }
  return names;
}

std::vector<std::string> names_from_values(const std::vector<std::span<const double>>& columns,
                                           bool is_pts) {
  std::vector<std::string> names{"x", "y", "z"};
  if (is_pts && columns.size() == 7) names.emplace_back("intensity");
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  constexpr std::size_t most_guessed = 10;
  while (names.size() < columns.size()) {
    const Columns rest = Columns(columns).subspan(names.size());
    const bool may_guess = names.size() < most_guessed;
    // A dark colour such as (0, 1, 0) has the length of a normal, which PTS does not hold.
    const bool is_pts_color = is_pts && columns.size() <= 7 && starts_with_color(rest);
    if (may_guess && !has("nx") && !is_pts_color && starts_with_normals(rest)) {
      names.insert(names.end(), {"nx", "ny", "nz"});
    } else if (may_guess && !has("red") && starts_with_color(rest)) {
      names.insert(names.end(), {"red", "green", "blue"});
    } else if (names.size() == 3 && rest.size() >= 4 &&
               std::ranges::all_of(rest.first(4), is_byte_column)) {
      names.insert(names.end(), {"column_3", "column_4", "column_5", "column_6"});
    } else {
      names.push_back(column_name(std::ssize(names)));
    }
  }
  return names;
}

std::vector<std::int64_t> deciding_rows(const std::vector<std::span<const double>>& columns) {
  std::set<std::int64_t> rows;
  const auto keep_greatest = [&](std::int64_t count, const auto& measure) {
    std::int64_t best = 0;
    double greatest = -HUGE_VAL;
    for (std::int64_t row = 0; row < count; ++row) {
      if (const double value = measure(row); value > greatest) {
        best = row;
        greatest = value;
      }
    }
    if (count > 0) rows.insert(best);
  };
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::span<const double> values = columns[i];
    const std::int64_t count = std::ssize(values);
    keep_greatest(count, [&](auto row) { return values[row]; });
    keep_greatest(count, [&](auto row) { return -values[row]; });
    keep_greatest(count, [&](auto row) { return values[row] == std::rint(values[row]) ? 0 : 1; });
    if (i < 5 || columns[i - 1].empty() || columns[i - 2].empty()) continue;
    keep_greatest(count, [&](auto row) {
      const double length = std::hypot(columns[i - 2][row], columns[i - 1][row], values[row]);
      return length > 0 ? std::abs(length - 1) : -1;
    });
  }
  return {rows.begin(), rows.end()};
}

double largest_count(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (value < 0 || value != std::rint(value)) return HUGE_VAL;
    largest = std::max(largest, value);
  }
  return largest;
}

bool is_color(std::string_view name) {
  return name == "red" || name == "green" || name == "blue" || name == "r" || name == "g" ||
         name == "b";
}

std::optional<DType> scaled_dtype(std::string_view name, bool is_written_whole, double largest) {
  if (largest > UINT16_MAX) return std::nullopt;
  if (name == "intensity" && is_written_whole) return DType::uint16;
  if (!is_color(name) || (!is_written_whole && largest <= 1)) return std::nullopt;
  return largest <= UINT8_MAX ? DType::uint8 : DType::uint16;
}

}  // namespace pumice::detail
