#include "io/source_details.hpp"

#include <algorithm>

#include "io/las/layout.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

void list_las_parts(const LasHeader& header, std::vector<std::string>& parts) {
  bool has_system = false;
  std::int64_t others = 0;
  for (const LasRecord& record : header.records) {
    has_system |= record.is_projection();
    if (record.is_copc()) parts.emplace_back("COPC index");
    others += record.is_projection() || record.is_extra_bytes() || record.is_copc() ? 0 : 1;
  }
  if (has_system) parts.emplace_back("coordinate system");
  if (las_parts(header.point_format).has_time && header.has_standard_time()) {
    parts.emplace_back("mark that its GPS times are standard time");
  }
  if (others > 0) parts.push_back(join_text(others, " variable-length record(s)"));
}

void list_ply_parts(const PlyElement& element, std::vector<std::string>& parts) {
  if (!is_vertex(element)) {
    parts.push_back(join_text(element.count, " ", in_quotes(element.name), " element(s)"));
    return;
  }
  for (const PlyProperty& list : element.properties) {
    parts.push_back("list property " + in_quotes(list.name));
  }
}

}  // namespace

const SourceDetails* details_in_step(const PointCloud& cloud, std::int64_t points) {
  const SourceDetails* details = cloud.metadata().details.get();
  if (details == nullptr || details->points != points) return nullptr;
  return cloud.size() < points || keeps_order(cloud, details->order) ? details : nullptr;
}

WriteWarnings metadata_warnings(const PointCloud& cloud, std::int64_t points, const Codec& codec) {
  const CloudMetadata& metadata = cloud.metadata();
  std::vector<std::string> parts = metadata.omitted;
  if (const SourceDetails* details = metadata.details.get()) {
    const bool is_in_step = details_in_step(cloud, points) != nullptr;
    if (details->las && !codec.holds(Holds::las_header)) list_las_parts(*details->las, parts);
    if (!codec.holds(Holds::ply_elements) || !is_in_step) {
      for (const PlyElement& element : details->ply_elements) list_ply_parts(element, parts);
      if (codec.holds(Holds::ply_elements) && !details->ply_elements.empty()) {
        parts.back() += ", since the vertices were reordered, removed or replaced";
      }
    }
    if (const auto& pcd = details->pcd) {
      if ((!codec.holds(Holds::pcd_grid) || !is_in_step) && std::min(pcd->width, pcd->height) > 1) {
        parts.push_back(join_text("grid of ", pcd->width, " x ", pcd->height));
      }
      if (!codec.holds(Holds::pcd_grid) && pcd->viewpoint != PcdDetails::usual_viewpoint) {
        parts.emplace_back("viewpoint");
      }
    }
  }
  const auto is_not_metres = [](CoordinateUnit unit) { return unit > CoordinateUnit::metre; };
  if (metadata.details == nullptr &&
      (is_not_metres(metadata.horizontal_unit) || is_not_metres(metadata.vertical_unit))) {
    parts.emplace_back("units, which are not metres");
  }
  WriteWarnings warnings;
  for (const std::string& part : parts) warnings.push_back("left out the input's " + part);
  if (!metadata.comments.empty() && !codec.holds(Holds::comments)) {
    const auto name = [](const Codec& row) { return row.holds(Holds::comments) ? row.name : ""; };
    warnings.push_back("left out the comments, which only " + list_formats(name, "and") + " hold");
  }
  return warnings;
}

}  // namespace pumice::detail
