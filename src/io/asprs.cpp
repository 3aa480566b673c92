#include "io/asprs.hpp"

#include <algorithm>
#include <array>

#include "io/exclusions.hpp"
#include "io/fields.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// A code's first name is its usual one.
constexpr std::array<std::pair<std::string_view, int>, 24> asprs_classes{{
    {"unclassified", 1},    {"unassigned", 1},
    {"other", 1},           {"ground", 2},
    {"low vegetation", 3},  {"medium vegetation", 4},
    {"high vegetation", 5}, {"vegetation", 5},
    {"building", 6},        {"buildings", 6},
    {"low noise", 7},       {"low point", 7},
    {"noise", 7},           {"water", 9},
    {"rail", 10},           {"road surface", 11},
    {"road", 11},           {"wire guard", 13},
    {"wire conductor", 14}, {"transmission tower", 15},
    {"wire connector", 16}, {"bridge deck", 17},
    {"bridge", 17},         {"high noise", 18},
}};

constexpr std::array vegetation_codes{3, 4, 5};

}  // namespace

std::optional<int> asprs_code(std::string_view name) {
  std::string plain = lower_case(name);
  std::ranges::replace_if(plain, [](char c) { return c == '_' || c == '-'; }, ' ');
  for (const auto& [known, code] : asprs_classes) {
    if (known == plain) return code;
  }
  return std::nullopt;
}

std::string_view asprs_name(int code) {
  for (const auto& [name, known] : asprs_classes) {
    if (known == code) return name;
  }
  return {};
}

ClassCodes codes_of_names(const std::vector<std::string>& class_names) {
  ClassCodes codes(class_names.size());
  std::vector<std::size_t> vegetation;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const std::optional<int> code = asprs_code(class_names[i]);
    if (!code) continue;
    codes[i] = {*code};
    if (std::ranges::count(vegetation_codes, *code) > 0) vegetation.push_back(i);
  }
  if (vegetation.size() != 1) return codes;
  std::vector<int>& heights = codes[vegetation[0]];
  for (const int code : vegetation_codes) {
    if (code != heights[0]) heights.push_back(code);
  }
  return codes;
}

bool has_all_codes(const ClassCodes& codes) {
  return std::ranges::none_of(codes, [](const std::vector<int>& own) { return own.empty(); });
}

PointCloud with_field(const PointCloud& cloud, const std::string& name, const Tensor& values) {
  PointCloud result = map_fields(
      cloud, [&](const Field& field) { return field.name == name ? values : field.values; });
  if (std::ranges::find(cloud.fields(), name, &Field::name) == cloud.fields().end()) {
    result.add(name, values);
  }
  return result;
}

Tensor codes_of_labels(const PointCloud& cloud, const Tensor& labels, std::span<const int> codes) {
  const std::span label(labels.data<std::int32_t>(), labels.size());
  Tensor values = empty({cloud.size()}, DType::uint8);
  auto* value = values.data<std::uint8_t>();
  std::ranges::transform(label, value, [&](int index) { return index < 0 ? 0 : codes[index]; });
  const Field* field = find_asprs_classes(cloud);
  if (field == nullptr || std::ranges::count(label, -1) == 0) return values;
  const std::vector<float> given = field->values.to_vector<float>();
  const std::vector<Exclusion> exclusions = find_exclusions(cloud);
  for (std::size_t point = 0; point < given.size(); ++point) {
    if (label[point] >= 0 || exclusions[point] == Exclusion::none) continue;
    if (given[point] >= 0 && given[point] <= max_class_code) {
      value[point] = static_cast<std::uint8_t>(given[point]);
    }
  }
  return values;
}

}  // namespace pumice::detail
