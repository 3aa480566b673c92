#pragma once

#include <map>
#include <optional>

#include "io/codecs.hpp"
#include "io/las/header.hpp"
#include "io/ply/header.hpp"
#include "io/point_order.hpp"

namespace pumice::detail {

struct PcdDetails {
  static constexpr std::string_view usual_viewpoint = "0 0 0 1 0 0 0";

  std::int64_t width = 0;
  std::int64_t height = 1;
  std::string viewpoint{usual_viewpoint};
  /// The name of each field with a COUNT above 1, by that of its first value's column.
  std::map<std::string, std::pair<std::string, std::int64_t>> arrays;
};

/// What a file held that only a writer of the same format can use.
struct SourceDetails {
  std::int64_t points = 0;
  std::optional<LasHeader> las;
  std::optional<PcdDetails> pcd;
  /// Other elements, and the vertices with only their list properties.
  std::vector<PlyElement> ply_elements;
  /// Recorded for a mesh or a grid that is read whole. Pieces are never reordered.
  PointOrder order{};
};

/// The cloud's details, unless it has none or its rows hold other points than those read.
const SourceDetails* details_in_step(const PointCloud& cloud, std::int64_t points);

/// A warning for each part of the metadata that the format will not keep.
WriteWarnings metadata_warnings(const PointCloud& cloud, std::int64_t points, const Codec& codec);

}  // namespace pumice::detail
