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
    others += record.is_projection() || record.is_extra_bytes() ? 0 : 1;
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

/// Models scale an intensity by its type, which text and raw scans do not keep.
void note_lost_intensity_type(const PointCloud& cloud, CloudFormat format, Losses& losses) {
  using enum CloudFormat;
  const Field* intensity = cloud.find("intensity");
  if (intensity == nullptr) return;
  const DType dtype = intensity->values.dtype();
  const bool is_raw = format == kitti || format == nuscenes;
  const bool is_text = format == csv || format == xyz || format == pts;
  if ((dtype == DType::uint8 && (is_raw || is_text)) || (dtype == DType::uint16 && is_raw)) {
    losses.push_back(join_text("left out that ", in_quotes(intensity->name), " is ", dtype,
                               ", so models will scale it differently; .ply keeps that"));
  }
}

}  // namespace

const SourceDetails* details_in_step(const PointCloud& cloud, std::int64_t points) {
  const SourceDetails* details = cloud.metadata().details.get();
  return details != nullptr && details->points == points ? details : nullptr;
}

void note_lost_metadata(const PointCloud& cloud, std::int64_t points, CloudFormat format,
                        Losses& losses) {
  const CloudMetadata& metadata = cloud.metadata();
  std::vector<std::string> parts = metadata.omitted;
  if (const SourceDetails* details = metadata.details.get()) {
    const bool is_in_step = details_in_step(cloud, points) != nullptr;
    if (details->las && format != CloudFormat::las && format != CloudFormat::laz) {
      list_las_parts(*details->las, parts);
    }
    if (format != CloudFormat::ply || !is_in_step) {
      for (const PlyElement& element : details->ply_elements) list_ply_parts(element, parts);
    }
    if (const auto& pcd = details->pcd) {
      if ((format != CloudFormat::pcd || !is_in_step) && std::min(pcd->width, pcd->height) > 1) {
        parts.push_back(join_text("grid of ", pcd->width, " x ", pcd->height));
      }
      if (format != CloudFormat::pcd && pcd->viewpoint != PcdDetails::usual_viewpoint) {
        parts.emplace_back("viewpoint");
      }
    }
  }
  const auto is_not_metres = [](CoordinateUnit unit) { return unit > CoordinateUnit::metre; };
  if (metadata.details == nullptr &&
      (is_not_metres(metadata.horizontal_unit) || is_not_metres(metadata.vertical_unit))) {
    parts.emplace_back("units, which are not metres");
  }
  for (const std::string& part : parts) losses.push_back("left out the input's " + part);
  note_lost_intensity_type(cloud, format, losses);
  if (!metadata.comments.empty() && format != CloudFormat::ply && format != CloudFormat::pcd) {
    losses.emplace_back("left out the comments, which only PLY and PCD hold");
  }
}

}  // namespace pumice::detail
