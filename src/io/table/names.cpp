#include "io/table/names.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/header_text.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// The names of each axis, the surest first.
constexpr std::array<std::array<std::string_view, 9>, 3> axis_names{{
    {"x", "easting", "east", "longitude", "lon", "long", "lng", "points:0", "pos_x"},
    {"y", "northing", "north", "latitude", "lat", "points:1", "pos_y"},
    {"z", "elevation", "elev", "altitude", "alt", "height", "points:2", "pos_z"},
}};

/// In lower case, and without a unit in brackets.
std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name.substr(0, name.find_first_of("([")));
  while (bare.ends_with(' ') || bare.ends_with('_')) bare.pop_back();
  return bare;
}

CoordinateUnit unit_of(std::string_view name) {
  std::string unit = lower_case(name.substr(std::min(name.find_first_of("(["), name.size())));
  std::erase_if(unit, [](char c) { return c < 'a' || c > 'z'; });
  if (unit == "ft" || unit == "feet" || unit == "ftus" || unit == "usft")
    return CoordinateUnit::foot;
  if (unit.starts_with("deg") || bare_name(name).starts_with("lat")) return CoordinateUnit::degree;
  return unit == "m" ? CoordinateUnit::metre : CoordinateUnit::unknown;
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

std::vector<std::string> names_from_header(std::vector<std::string> names,
                                           CloudMetadata& metadata) {
  const std::array<std::size_t, 3> axes = *find_axes(names);
  metadata.horizontal_unit = unit_of(names[axes[1]]);
  metadata.vertical_unit = unit_of(names[axes[2]]);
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
