#include "io/exclusions.hpp"

#include "io/text.hpp"

namespace pumice::detail {
namespace {

/// As `PointCloud::find`, but with no aliases.
const Field* find_named(const PointCloud& cloud, std::string_view name) {
  const Field* field = cloud.find(name);
  return field != nullptr && lower_case(field->name).ends_with(name) ? field : nullptr;
}

template <class IsMarked>
void mark(const Field* field, const IsMarked& is_marked, Exclusion reason,
          std::vector<Exclusion>& exclusions) {
  if (field == nullptr) return;
  const Tensor floats = field->values.astype(DType::float32).contiguous();
  const auto* values = floats.data<float>();
  for (std::size_t point = 0; point < exclusions.size(); ++point) {
    if (is_marked(values[point])) exclusions[point] = reason;
  }
}

}  // namespace

const Field* find_asprs_classes(const PointCloud& cloud) {
  return find_named(cloud, "classification");
}

std::vector<Exclusion> find_exclusions(const PointCloud& cloud) {
  std::vector<Exclusion> exclusions(cloud.size());
  mark(find_asprs_classes(cloud), is_noise, Exclusion::noise, exclusions);
  const auto is_set = [](float flag) { return flag > 0; };
  mark(find_named(cloud, "withheld"), is_set, Exclusion::withheld, exclusions);
  return exclusions;
}

}  // namespace pumice::detail
