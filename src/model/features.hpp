#pragma once

// A model's input features: what its file says of them, and where a cloud holds them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <pumice/io/point_cloud.hpp>

#include "graph/json.hpp"
#include "kernels/geometry/points.hpp"

namespace pumice::detail {

/// A channel that holds the mean of some value over a voxel's points.
struct PointChannel {
  /// Empty for a constant or a coordinate.
  std::string field;
  /// For a field, a run sets the kind and the column.
  ChannelSource source{};
  /// Whether the source's `fill` stands in for a field that the cloud lacks.
  bool is_optional = false;
  /// Whether the field is the seconds before the latest sweep.
  bool is_time = false;
  /// What the greatest uint8 or uint16 stands for. Without it, they are taken as they are.
  std::optional<float> full_scale{};
  /// Whether the file states that scale, so that a run can warn of another.
  bool states_scale = false;
};

struct InputFeatures {
  /// One for each channel.
  std::vector<std::string> names;
  /// In an array of points, these follow x, y and z, the required ones first.
  std::vector<std::string> required_fields;
  std::vector<std::string> optional_fields;
  /// Every channel but the offsets.
  std::vector<PointChannel> point_channels;
  /// The first of the three channels of the offset, and of the position, or -1.
  std::int64_t first_offset = -1;
  std::int64_t first_position = -1;
};

InputFeatures parse_features(const Json& json);

/// Which of a cloud's fields each point channel reads.
struct FoundFields {
  /// A position among the cloud's fields, or -1 for none.
  std::vector<int> positions;
  /// A line for each field that is missing, was guessed, or seems to be on another scale.
  std::vector<std::string> warnings;
};

/// Throws if a required field is missing. It reads only a sample of the values.
FoundFields find_fields(const InputFeatures& features, const PointCloud& cloud);

/// Whether `find_fields` looks at the values, and not only at the names.
bool reads_values(const InputFeatures& features);

/// Views an array's columns as x, y, z and the model's fields.
PointCloud name_columns(const InputFeatures& features, const Tensor& points);

/// What brings a field of that dtype to the channel's scale.
float field_divisor(const PointChannel& channel, DType dtype);

/// Writes a field's values to float32 `column`, with integers on the channel's scale.
void copy_field(const PointChannel& channel, const Tensor& values, const Tensor& column);

/// A few hundred rows from all over `values`.
Tensor sample_rows(const Tensor& values);

}  // namespace pumice::detail
