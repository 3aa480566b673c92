#include <pumice/io/labelling.hpp>

#include <algorithm>
#include <array>
#include <optional>

#include "core/fail.hpp"
#include "io/codecs.hpp"
#include "io/exclusions.hpp"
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

/// Gives each withheld or noise point without a class the code that it has in the cloud.
void keep_excluded_codes(const PointCloud& cloud, std::uint8_t* codes) {
  const Field* field = detail::find_asprs_classes(cloud);
  if (field == nullptr) return;
  const std::vector<float> given = field->values.to_vector<float>();
  const std::vector<detail::Exclusion> exclusions = detail::find_exclusions(cloud);
  for (std::size_t point = 0; point < given.size(); ++point) {
    if (codes[point] != 0 || exclusions[point] == detail::Exclusion::none) continue;
    if (given[point] >= 0 && given[point] <= UINT8_MAX) {
      codes[point] = static_cast<std::uint8_t>(given[point]);
    }
  }
}

}  // namespace

bool detail::predicts_noise(const std::vector<std::string>& class_names) {
  const auto codes = asprs_codes(class_names);
  return codes && std::ranges::any_of(*codes, is_noise);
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
  keep_excluded_codes(cloud, values.data<std::uint8_t>());
  return with_field(cloud, name, values);
}

}  // namespace pumice
