#include <pumice/io/labelling.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "io/codecs.hpp"
#include "io/fields.hpp"
#include "io/text.hpp"

namespace pumice {
namespace {

constexpr std::array<std::pair<std::string_view, std::uint8_t>, 24> asprs_classes{{
    {"unclassified", 1},    {"unassigned", 1},
    {"other", 1},           {"ground", 2},
    {"low vegetation", 3},  {"medium vegetation", 4},
    {"high vegetation", 5}, {"vegetation", 5},
    {"building", 6},        {"buildings", 6},
    {"low point", 7},       {"low noise", 7},
    {"noise", 7},           {"water", 9},
    {"rail", 10},           {"road surface", 11},
    {"road", 11},           {"wire guard", 13},
    {"wire conductor", 14}, {"transmission tower", 15},
    {"wire connector", 16}, {"bridge deck", 17},
    {"bridge", 17},         {"high noise", 18},
}};

std::optional<std::vector<std::uint8_t>> asprs_codes(const std::vector<std::string>& names) {
  std::vector<std::uint8_t> codes;
  for (const std::string& name : names) {
    std::string plain = detail::lower_case(name);
    std::ranges::replace_if(plain, [](char c) { return c == '_' || c == '-'; }, ' ');
    const auto found = std::ranges::find_if(
        asprs_classes, [&](const auto& known) { return known.first == plain; });
    if (found == asprs_classes.end()) return std::nullopt;
    codes.push_back(found->second);
  }
  return codes;
}

PointCloud with_field(const PointCloud& cloud, const std::string& name, const Tensor& values) {
  PointCloud result = detail::map_fields(
      cloud, [&](const Field& field) { return field.name == name ? values : field.values; });
  if (std::ranges::find(cloud.fields(), name, &Field::name) == cloud.fields().end()) {
    result.add(name, values);
  }
  return result;
}

/// Heights in metres over longitudes and latitudes make a needle, far from the origin.
bool looks_like_degrees(const PointCloud& cloud) {
  const std::int64_t step = cloud.size() / 4096 + 1;
  std::array<double, 3> spans{};
  std::array<double, 3> reach{};
  for (int axis = 0; axis < 3; ++axis) {
    const Tensor& all = cloud.at(std::array{"x", "y", "z"}[axis]);
    std::vector<double> values = slice(all, 0, {}, {}, step).to_vector<double>();
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    if (values.size() < 3) return false;
    const auto [low, high] = std::ranges::minmax(values);
    spans[axis] = high - low;
    reach[axis] = std::max(-low, high);
  }
  const double span = std::max(spans[0], spans[1]);
  const auto [nearer, farther] = std::minmax(reach[0], reach[1]);
  return span > 0 && nearer <= 90 && farther <= 360 && farther > 10 * span && spans[2] > 100 * span;
}

}  // namespace

std::vector<std::string> unit_warnings(const PointCloud& cloud) {
  const CoordinateUnit horizontal = cloud.metadata().horizontal_unit;
  const std::string advice = ", but models expect metres; ";
  if (const Field* x = cloud.find("x");
      x != nullptr && x->name == "X" && x->values.dtype() == DType::int32) {
    return {"X, Y and Z are integers, as LAS stores them" + advice + "apply the scale and offset"};
  }
  if (horizontal == CoordinateUnit::degree) {
    return {"x and y are in degrees" + advice + "project the cloud first, such as to UTM"};
  }
  if (horizontal == CoordinateUnit::foot) {
    return {"the coordinates are in feet" + advice + "convert them first"};
  }
  std::vector<std::string> warnings;
  if (horizontal == CoordinateUnit::unknown && looks_like_degrees(cloud)) {
    warnings.push_back("x and y look like degrees" + advice + "if so, project the cloud first");
  }
  if (cloud.metadata().vertical_unit == CoordinateUnit::foot) {
    warnings.push_back("z is in feet" + advice + "convert it first");
  }
  return warnings;
}

std::string detail::class_field(const std::vector<std::string>& class_names, CloudFormat format) {
  const bool is_las = codec_of(format).holds(Holds::las_header);
  return is_las && asprs_codes(class_names) ? "classification" : "predicted_class";
}

PointCloud with_classes(const PointCloud& cloud, const Tensor& classes,
                        const std::vector<std::string>& class_names, CloudFormat format) {
  if (const detail::Codec& codec = detail::codec_of(format);
      !codec.holds(detail::Holds::any_field)) {
    detail::fail(ErrorKind::value, "with_classes: ", codec.name, " has no place for a class");
  }
  if (classes.shape() != Shape{cloud.size()} || !is_integer(classes.dtype())) {
    detail::fail(ErrorKind::value, "with_classes: expected integers of shape [", cloud.size(),
                 "], but got ", classes.dtype(), " ", classes.shape());
  }
  const std::vector<std::int64_t> indices = classes.to_vector<std::int64_t>();
  for (const std::int64_t index : indices) {
    if (index < -1 || index >= std::ssize(class_names)) {
      detail::fail(ErrorKind::index, "with_classes: found class ", index, ", but there are ",
                   class_names.size(), " names");
    }
  }
  const std::string name = detail::class_field(class_names, format);
  if (name != "classification") return with_field(cloud, name, classes.astype(DType::int32));
  const auto codes = asprs_codes(class_names);
  const Tensor values = empty({cloud.size()}, DType::uint8);
  std::ranges::transform(indices, values.data<std::uint8_t>(),
                         [&](std::int64_t index) { return index < 0 ? 0 : (*codes)[index]; });
  return with_field(cloud, name, values);
}

}  // namespace pumice
