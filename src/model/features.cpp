#include "model/features.hpp"

#include <cmath>
#include <limits>
#include <set>

#include <nlohmann/json.hpp>
#include <pumice/io/labelling.hpp>
#include <pumice/views.hpp>

#include "graph/graph.hpp"
#include "io/exclusions.hpp"
#include "io/fields.hpp"
#include "io/text.hpp"
#include "model/model_file.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t axes = 3;
constexpr std::size_t max_features = 1024;

void add_field(InputFeatures& features, const std::string& field, bool is_normalized) {
  features.names.push_back(field);
  features.point_channels.push_back({field, is_normalized});
  if (field != "x" && field != "y" && field != "z") features.required_fields.push_back(field);
}

void add_feature(InputFeatures& features, const Json& json) {
  Attributes members(json, "it");
  const std::string& kind = as_text(members.at("kind"), "'kind'");
  if (kind == "offset") {
    features.first_offset = std::ssize(features.names);
    for (const char* name : {"offset_x", "offset_y", "offset_z"}) features.names.emplace_back(name);
  } else if (kind == "position") {
    for (const char* field : {"x", "y", "z"}) add_field(features, field, false);
  } else if (kind == "intensity") {
    add_field(features, "intensity", true);
  } else if (kind == "color") {
    for (const char* field : {"red", "green", "blue"}) add_field(features, field, true);
  } else if (kind == "constant") {
    features.names.emplace_back("constant");
    features.point_channels.emplace_back();
  } else if (kind == "field") {
    add_field(features, as_name(members.at("name"), "'name'"), false);
  } else {
    fail(ErrorKind::file, "unknown kind ", in_quotes(kind), may_be_newer);
  }
  members.refuse_unknown();
}

void fill_channel(const Tensor& column, const PointChannel& channel, const PointCloud& cloud,
                  const Tensor& positions) {
  if (channel.field.empty()) return column.assign(Tensor::from_vector<float>({1}, {1}));
  if (channel.field == "x" || channel.field == "y" || channel.field == "z") {
    return column.assign(select(positions, 1, channel.field[0] - 'x'));
  }
  const Field* field = cloud.find(channel.field);
  if (field == nullptr) {
    fail(ErrorKind::value, "the model needs the field ", in_quotes(channel.field),
         ", but the cloud has only ", list_names(cloud.fields()));
  }
  column.assign(field->values);
  const DType dtype = field->values.dtype();
  if (channel.is_normalized && (dtype == DType::uint8 || dtype == DType::uint16)) {
    const float range = dtype == DType::uint8 ? 255 : 65535;
    auto* values = column.data<float>();
    for (std::int64_t i = 0; i < column.size(); ++i) values[i * column.strides()[0]] /= range;
  }
}

template <class Position>
void skip_unusable_points(PointInputs& inputs, const InputFeatures& features,
                          const std::vector<Exclusion>& exclusions, DType dtype,
                          std::int64_t first_point) {
  const std::int64_t points = inputs.positions.shape(0);
  const std::int64_t channels = inputs.features.shape(1);
  auto* position = inputs.positions.data<Position>();
  const auto* values = inputs.features.data<float>();
  for (std::int64_t point = 0; point < points; ++point, position += axes, values += channels) {
    bool is_usable = true;
    for (std::int64_t axis = 0; axis < axes; ++axis) is_usable &= std::isfinite(position[axis]);
    for (std::int64_t i = 0; i < channels; ++i) is_usable &= std::isfinite(values[i]);
    if (const Exclusion exclusion = exclusions[point]; !is_usable || exclusion != Exclusion::none) {
      position[0] = std::numeric_limits<Position>::quiet_NaN();
      LeftOut& counts = inputs.left_out;
      ++(exclusion == Exclusion::withheld ? counts.withheld
         : exclusion == Exclusion::noise  ? counts.noise
                                          : counts.not_finite);
      continue;
    }
    if (dtype != DType::float16) continue;
    for (std::int64_t i = 0; i < channels; ++i) {
      if (std::abs(values[i]) > graph::largest_float16) {
        fail(ErrorKind::value, "point ", first_point + point, " has ", values[i], " in ",
             in_quotes(features.point_channels[i].field),
             ", which float16 cannot hold; use bfloat16 or float32");
      }
    }
  }
}

}  // namespace

InputFeatures parse_features(const Json& json) {
  const std::vector<Json>& list = as_list(json, "the list of features");
  if (list.empty() || list.size() > max_features) {
    fail(ErrorKind::file, "there are ", list.size(), " features; expected 1 to ", max_features);
  }
  InputFeatures features;
  for (std::size_t i = 0; i < list.size(); ++i) {
    within("feature " + std::to_string(i + 1), [&] { add_feature(features, list[i]); });
  }
  std::set<std::string_view> seen;
  for (const std::string& name : features.names) {
    if (!seen.insert(name).second) {
      fail(ErrorKind::file, "the features hold ", in_quotes(name), " twice");
    }
  }
  return features;
}

PointInputs read_points(const InputFeatures& features, const PointCloud& cloud, DType dtype,
                        std::string_view units, std::int64_t first_point) {
  const std::int64_t channels = std::ssize(features.point_channels);
  PointInputs inputs{positions_in_metres(cloud, units), empty({cloud.size(), channels})};
  for (std::int64_t i = 0; i < channels; ++i) {
    fill_channel(select(inputs.features, 1, i), features.point_channels[i], cloud,
                 inputs.positions);
  }
  const std::vector<Exclusion> exclusions = find_exclusions(cloud);
  if (inputs.positions.dtype() == DType::float32) {
    skip_unusable_points<float>(inputs, features, exclusions, dtype, first_point);
  } else {
    skip_unusable_points<double>(inputs, features, exclusions, dtype, first_point);
  }
  return inputs;
}

PointCloud name_columns(const InputFeatures& features, const Tensor& points) {
  std::vector<Field> fields{{"x", {}}, {"y", {}}, {"z", {}}};
  for (const std::string& name : features.required_fields) fields.push_back({name, {}});
  if (points.ndim() != 2 || points.shape(1) < std::ssize(fields)) {
    fail(ErrorKind::value, "the points have shape ", points.shape(), ", but the model needs [N, ",
         fields.size(), "], with the columns ", list_names(fields));
  }
  const Tensor host = points.to(Device());
  PointCloud cloud;
  for (std::int64_t i = 0; i < std::ssize(fields); ++i) {
    cloud.add(fields[i].name, select(host, 1, i));
  }
  return cloud;
}

VoxelRecipe voxel_recipe(const ModelFile& file) {
  VoxelRecipe recipe{.size = {file.voxel_size}, .axes = {file.axes.begin(), file.axes.end()}};
  if (file.features.first_offset >= 0) recipe.first_offset = file.features.first_offset;
  return recipe;
}

}  // namespace pumice::detail
