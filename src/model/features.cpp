#include "model/features.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>
#include <pumice/views.hpp>

#include "io/fields.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t max_features = 1024;

float read_positive(Attributes& members, std::string_view key) {
  const auto value = static_cast<float>(members.number(key, 1));
  if (value <= 0)
    fail(ErrorKind::file, in_quotes(key), " is ", value, "; expected a positive number");
  return value;
}

/// What the channels of one entry share.
PointChannel read_channel(Attributes& members, const std::string& kind) {
  PointChannel channel;
  channel.source.divisor = read_positive(members, "divisor");
  channel.source.bias = static_cast<float>(members.number("bias", 0));
  channel.source.takes_tanh = members.flag("tanh");
  if (kind == "position") return channel;
  channel.source.fill = static_cast<float>(members.number("fill", kind == "constant" ? 1 : 0));
  if (kind == "constant") return channel;
  channel.is_time = kind == "time";
  channel.is_optional = channel.is_time || members.find("fill") != nullptr;
  channel.states_scale = members.find("full_scale") != nullptr;
  if (channel.states_scale || kind == "intensity" || kind == "color") {
    channel.full_scale = read_positive(members, "full_scale");
  }
  return channel;
}

void add_channel(InputFeatures& features, const std::string& name, PointChannel channel) {
  features.names.push_back(name);
  if (name == "x" || name == "y" || name == "z") {
    channel.source.kind = ChannelSource::Kind::position;
    channel.source.column = name[0] - 'x';
  } else {
    channel.field = name;
    (channel.is_optional ? features.optional_fields : features.required_fields).push_back(name);
  }
  features.point_channels.push_back(std::move(channel));
}

std::vector<std::string> fields_of(Attributes& members, const std::string& kind) {
  if (kind == "position") return {"x", "y", "z"};
  if (kind == "color") return {"red", "green", "blue"};
  if (kind == "normal") return {"nx", "ny", "nz"};
  if (kind == "intensity" || kind == "time") return {kind};
  if (kind == "field") return {as_name(members.at("name"), "'name'")};
  fail(ErrorKind::file, "unknown kind ", in_quotes(kind), may_be_newer);
}

void add_feature(InputFeatures& features, const Json& json) {
  Attributes members(json, "it");
  const std::string& kind = as_text(members.at("kind"), "'kind'");
  if (kind == "offset") {
    features.first_offset = std::ssize(features.names);
    for (const char* name : {"offset_x", "offset_y", "offset_z"}) features.names.emplace_back(name);
  } else if (kind == "constant") {
    features.names.push_back(kind);
    features.point_channels.push_back(read_channel(members, kind));
  } else {
    if (kind == "position") features.first_position = std::ssize(features.names);
    const PointChannel channel = read_channel(members, kind);
    for (const std::string& name : fields_of(members, kind)) add_channel(features, name, channel);
  }
  members.refuse_unknown();
}

/// The fields that follow x, y and z in an array.
std::vector<std::string> array_fields(const InputFeatures& features) {
  std::vector<std::string> names = features.required_fields;
  names.insert(names.end(), features.optional_fields.begin(), features.optional_fields.end());
  return names;
}

/// Whether the cloud is an array with more columns than a KITTI scan, and no names for them.
bool has_unnamed_columns(const PointCloud& cloud) {
  const std::vector<Field>& fields = cloud.fields();
  for (std::int64_t i = 0; i < std::ssize(fields); ++i) {
    if (fields[i].name != column_name(i)) return false;
  }
  return fields.size() > 4;
}

float integer_range(DType dtype) {
  return dtype == DType::uint8 ? 255.0F : dtype == DType::uint16 ? 65535.0F : 0.0F;
}

struct Spread {
  explicit Spread(const Tensor& values) {
    for (const double value : sample_rows(values).to_vector<double>()) {
      if (!std::isfinite(value)) continue;
      greatest = std::max(greatest, std::abs(value));
      has_fraction |= value != std::floor(value);
    }
  }

  double greatest = 0;
  bool has_fraction = false;
};

/// The field that holds each point's age in seconds, or null for a single sweep.
const Field* choose_time(const PointCloud& cloud, const Field* field, FoundFields& found) {
  constexpr double most_seconds = 60;
  if (field == nullptr) field = cloud.find("timestamp");
  // A scan's name says that its fifth column is the ring, even where sweeps were merged into it.
  const bool is_ring = field == nullptr;
  if (is_ring) field = cloud.find("ring");
  if (field == nullptr) return nullptr;
  const Spread spread(field->values);
  const bool are_beams = !spread.has_fraction && (is_ring || spread.greatest > 1);
  if (!are_beams && spread.greatest <= most_seconds) return field;
  if (!is_ring) {
    found.warnings.push_back(
        join_text("the model reads the seconds before the latest sweep, but ",
                  in_quotes(field->name), " holds ", are_beams ? "whole numbers" : "values",
                  " up to ", spread.greatest, ", so the cloud is taken as a single sweep"));
  }
  return nullptr;
}

void check_scale(const PointChannel& channel, const Field& field, FoundFields& found) {
  const float range = integer_range(field.values.dtype());
  const double full = range > 0 ? range : channel.full_scale.value_or(1);
  const double greatest = Spread(field.values).greatest;
  if (greatest == 0 || (greatest > full / 128 && greatest <= 2 * full)) return;
  found.warnings.push_back(join_text(in_quotes(field.name), " reaches about ", greatest,
                                     ", but the model expects ", field.values.dtype(),
                                     " values from 0 to ", full, "; scale them to that range"));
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
    if (!seen.insert(name).second && name != "constant") {
      fail(ErrorKind::file, "the features hold ", in_quotes(name), " twice");
    }
  }
  return features;
}

FoundFields find_fields(const InputFeatures& features, const PointCloud& cloud) {
  const std::vector<Field>& fields = cloud.fields();
  const std::vector<std::string> wanted = array_fields(features);
  // Such a file is read as the same array in memory would be.
  const bool goes_by_order =
      has_unnamed_columns(cloud) && 3 + features.required_fields.size() <= fields.size();
  FoundFields found;
  std::vector<Field> guessed;
  std::vector<Field> missing;
  for (const PointChannel& channel : features.point_channels) {
    const Field* field = channel.field.empty() ? nullptr : cloud.find(channel.field);
    if (field == nullptr && goes_by_order && !channel.field.empty()) {
      const auto column = 3 + (std::ranges::find(wanted, channel.field) - wanted.begin());
      const bool is_taken = column == 3 && std::ranges::count(wanted, "intensity") > 0;
      if (column < std::ssize(fields) && !is_taken) field = &fields[column];
      if (field != nullptr && !channel.is_time) guessed.push_back({channel.field, {}});
    }
    if (channel.is_time) {
      field = choose_time(cloud, field, found);
    } else if (field == nullptr && channel.is_optional) {
      missing.push_back({channel.field, {}});
    } else if (field == nullptr && !channel.field.empty()) {
      fail(ErrorKind::value, "the model needs the field ", in_quotes(channel.field),
           ", but the cloud has only ", list_names(fields));
    }
    if (field != nullptr && channel.states_scale) check_scale(channel, *field, found);
    found.positions.push_back(field != nullptr ? static_cast<int>(field - fields.data()) : -1);
  }
  if (!guessed.empty()) {
    found.warnings.push_back("the cloud's columns have no names, so " + list_names(guessed) +
                             " came from them in order; name them with the option 'columns'");
  }
  if (!missing.empty()) {
    found.warnings.push_back("the cloud lacks " + list_names(missing) +
                             ", so the model gets the same value for every point");
  }
  return found;
}

bool reads_values(const InputFeatures& features) {
  return std::ranges::any_of(features.point_channels, [](const PointChannel& channel) {
    return channel.is_time || channel.states_scale;
  });
}

PointCloud name_columns(const InputFeatures& features, const Tensor& points) {
  std::vector<Field> fields{{"x", {}}, {"y", {}}, {"z", {}}};
  for (const std::string& name : features.required_fields) fields.push_back({name, {}});
  if (points.ndim() != 2 || points.shape(1) < std::ssize(fields)) {
    fail(ErrorKind::value, "the points have shape ", points.shape(), ", but the model needs [N, ",
         fields.size(), "], with the columns ", list_names(fields));
  }
  for (const std::string& name : features.optional_fields) fields.push_back({name, {}});
  const Tensor host = points.to(Device());
  PointCloud cloud;
  for (std::int64_t i = 0; i < std::min(std::ssize(fields), host.shape(1)); ++i) {
    cloud.add(fields[i].name, select(host, 1, i));
  }
  return cloud;
}

float field_divisor(const PointChannel& channel, DType dtype) {
  const float range = integer_range(dtype);
  return range > 0 && channel.full_scale ? range / *channel.full_scale : 1;
}

void copy_field(const PointChannel& channel, const Tensor& values, const Tensor& column) {
  column.assign(values);
  const float divisor = field_divisor(channel, values.dtype());
  if (divisor == 1) return;
  auto* copied = column.data<float>();
  for (std::int64_t i = 0; i < column.size(); ++i) copied[i * column.strides()[0]] /= divisor;
}

Tensor sample_rows(const Tensor& values) {
  constexpr std::int64_t rows = 256;
  // An odd step meets every beam of a scanner that has a power of two of them.
  return slice(values, 0, 0, {}, values.shape(0) / rows | 1);
}

}  // namespace pumice::detail
