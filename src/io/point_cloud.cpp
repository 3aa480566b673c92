#include <pumice/io/point_cloud.hpp>

#include <algorithm>
#include <array>

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/text.hpp"

namespace pumice {
namespace {

/// Each row is a field's usual name and then its aliases, the likeliest first.
constexpr std::array<std::array<std::string_view, 6>, 12> aliases{{
    {"x", "xyz_0", "position_0"},
    {"y", "xyz_1", "position_1"},
    {"z", "xyz_2", "position_2"},
    {"intensity", "reflectance", "reflectivity", "remission", "intensities", "i"},
    {"red", "r", "diffuse_red"},
    {"green", "g", "diffuse_green"},
    {"blue", "b", "diffuse_blue"},
    {"nx", "normal_x", "normalx"},
    {"ny", "normal_y", "normaly"},
    {"nz", "normal_z", "normalz"},
    {"ring", "ring_index", "laser_id"},
    {"classification", "class", "label"},
}};

/// CloudCompare puts "scalar_" before the name of each field that it exports.
std::string plain_name(std::string_view name) {
  constexpr std::string_view prefix = "scalar_";
  const std::string lower = detail::lower_case(name);
  return lower.starts_with(prefix) ? lower.substr(prefix.size()) : lower;
}

template <class Normalize>
const Field* find_as(const std::vector<Field>& fields, std::string_view name, Normalize normalize) {
  const auto wanted = normalize(name);
  for (const Field& field : fields) {
    if (normalize(field.name) == wanted) return &field;
  }
  return nullptr;
}

}  // namespace

std::string detail::column_name(std::int64_t column) {
  constexpr std::array names{"x", "y", "z", "intensity"};
  return column < std::ssize(names) ? names[column] : "column_" + std::to_string(column);
}

std::string detail::skipped_column(std::size_t column) {
  return join_text("column ", column + 1, ", which the option 'columns' skips");
}

PointCloud detail::rename_columns(const PointCloud& cloud, const std::vector<std::string>& names) {
  if (names.empty()) return cloud;
  if (names.size() != cloud.fields().size()) {
    fail(ErrorKind::value, "it has ", cloud.fields().size(),
         " columns, but the option 'columns' names ", names.size());
  }
  PointCloud result;
  result.metadata() = cloud.metadata();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == "_") {
      result.metadata().omitted.push_back(skipped_column(i));
    } else {
      result.add(names[i], cloud.fields()[i].values);
    }
  }
  return result;
}

std::string detail::list_names(const std::vector<Field>& fields) {
  constexpr std::size_t most = 24;
  std::string text;
  for (std::size_t i = 0; i < fields.size() && i < most; ++i) {
    text += (i > 0 ? ", " : "") + in_quotes(fields[i].name);
  }
  if (fields.size() > most) text += join_text(" and ", fields.size() - most, " more");
  return fields.empty() ? "none" : text;
}

void detail::check_field_count(std::int64_t count) {
  if (count > max_fields) {
    fail(ErrorKind::value, "a cloud may have ", max_fields, " fields at most, not ", count);
  }
}

PointCloud PointCloud::from_array(const Tensor& points) {
  if (points.ndim() != 2 || points.shape(1) < 3 || points.shape(1) > detail::max_fields) {
    const bool is_transposed = points.ndim() == 2 && points.shape(1) > 3;
    detail::fail(ErrorKind::value, "expected points of shape [N, 3] to [N, ", detail::max_fields,
                 "], with x, y and z first, but got ", points.shape(),
                 is_transposed ? "; transpose the array if each column is a point" : "");
  }
  const Tensor host = points.to(Device());
  PointCloud cloud;
  for (std::int64_t column = 0; column < host.shape(1); ++column) {
    cloud.add(detail::column_name(column), select(host, 1, column));
  }
  return cloud;
}

void PointCloud::add(std::string name, const Tensor& values) {
  if (name.empty()) detail::fail(ErrorKind::value, "a field needs a name");
  if (values.ndim() != 1 || (!fields_.empty() && values.size() != size())) {
    detail::fail(ErrorKind::value, "field ", detail::in_quotes(name), " has shape ", values.shape(),
                 "; expected [", fields_.empty() ? "N" : std::to_string(size()),
                 "], one value for each point");
  }
  if (names_.contains(name)) {
    detail::fail(ErrorKind::value, "two fields are named ", detail::in_quotes(name),
                 "; rename one");
  }
  detail::check_field_count(std::ssize(fields_) + 1);
  fields_.push_back({std::move(name), values.to(Device())});
  names_.insert(fields_.back().name);
}

const Field* PointCloud::find(std::string_view name) const {
  if (const Field* field = find_as(fields_, name, std::identity())) return field;
  if (const Field* field = find_as(fields_, name, detail::lower_case)) return field;
  if (const Field* field = find_as(fields_, name, plain_name)) return field;
  const std::string plain = plain_name(name);
  for (const auto& row : aliases) {
    if (plain.empty() || std::ranges::find(row, plain) == row.end()) continue;
    for (const std::string_view alias : row) {
      if (alias.empty()) break;
      if (const Field* field = find_as(fields_, alias, plain_name)) return field;
    }
  }
  return nullptr;
}

const Tensor& PointCloud::at(std::string_view name) const {
  if (const Field* field = find(name)) return field->values;
  detail::fail(ErrorKind::value, "the cloud has no field ", detail::in_quotes(name),
               "; its fields are ", detail::list_names(fields_));
}

Tensor PointCloud::positions() const {
  const std::array axes{at("x"), at("y"), at("z")};
  const bool fits_float32 = std::ranges::all_of(axes, [](const Tensor& axis) {
    return axis.dtype() == DType::float32 || itemsize(axis.dtype()) <= 2;
  });
  Tensor positions = empty({size(), 3}, fits_float32 ? DType::float32 : DType::float64);
  for (int axis = 0; axis < 3; ++axis) select(positions, 1, axis).assign(axes[axis]);
  return positions;
}

}  // namespace pumice
