#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <pumice/io/point_cloud.hpp>

namespace pumice::detail {

inline constexpr std::int64_t max_fields = 4096;

/// Throws if a cloud cannot have this many fields.
void check_field_count(std::int64_t count);

/// The name that `PointCloud::from_array` gives a column.
std::string column_name(std::int64_t column);

/// For the list of what a cloud omits.
std::string skipped_column(std::size_t column);

/// The cloud with these names for its fields, less those named "_". No names changes nothing.
PointCloud rename_columns(const PointCloud& cloud, const std::vector<std::string>& names);

/// A cloud with the same names and metadata, and `change(field)` for each field's values.
template <class Change>
PointCloud map_fields(const PointCloud& cloud, const Change& change) {
  PointCloud result;
  result.metadata() = cloud.metadata();
  for (const Field& field : cloud.fields()) result.add(field.name, change(field));
  return result;
}

/// The names in quotes, for a message. A long list is cut.
std::string list_names(const std::vector<Field>& fields);

}  // namespace pumice::detail
