#pragma once

// Names a text table's columns, from its header or from their values.

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/io/point_cloud.hpp>

namespace pumice::detail {

/// 0, 1 or 2 for a name such as "X", "Northing" or "z [m]"; else -1.
int axis_of(std::string_view name);

/// The columns of x, y and z, if there is one for each.
std::optional<std::array<std::size_t, 3>> find_axes(const std::vector<std::string>& names);

/// Notes the units that a header gives its axes, in their names or in the last of the comments.
void read_header_units(const std::vector<std::string>& names, char delimiter,
                       CloudMetadata& metadata);

/// A field name for each cell of a header that has the axes.
std::vector<std::string> names_from_header(std::vector<std::string> names, CloudMetadata& metadata);

/// Names for columns without a header: x, y and z, then colours and normals where the values
/// leave no doubt. PTS has the intensity before the colour.
std::vector<std::string> names_from_values(const std::vector<std::span<const double>>& columns,
                                           bool is_pts);

/// `names_from_values` compares values within a row only in so many first columns.
inline constexpr std::size_t columns_named_together = 16;

/// A few rows, in order, from which a table's columns get the same names and types as from all:
/// those with a column's extremes, its first fraction, or the triple least like a unit vector. A
/// column of text is empty.
std::vector<std::int64_t> deciding_rows(const std::vector<std::span<const double>>& columns);

/// The largest value, if each is a whole number from 0 up, however it was written; else infinity.
double largest_count(std::span<const double> values);

bool is_color(std::string_view name);

/// Colours and intensities get the types that other formats give them, so that models scale them
/// alike. `largest` is the `largest_count` of the column, or for a colour that of all colours.
std::optional<DType> scaled_dtype(std::string_view name, bool is_written_whole, double largest);

/// Whether a spreadsheet would take the text for a formula.
inline bool is_formula(std::string_view text) { return text.find_first_of("=+-@") == 0; }

}  // namespace pumice::detail
