#pragma once

// Faces and grids refer to points by their rows. This tells whether each row of a cloud still holds
// the point that it held when it was read.

#include <cstdint>
#include <vector>

#include <pumice/io/point_cloud.hpp>

namespace pumice::detail {

struct PointOrder {
  std::int64_t step = 1;
  /// x, y and z of every `step`th point. Empty if the order was not recorded.
  std::vector<double> positions{};
};

PointOrder record_order(const PointCloud& cloud, std::int64_t step = 1);

/// True if the points are where they were, if only one coordinate was edited, or if one affine map
/// moved them all.
bool keeps_order(const PointCloud& cloud, const PointOrder& order);

}  // namespace pumice::detail
