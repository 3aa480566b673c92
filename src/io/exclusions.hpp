#pragma once

// The points that their file marks as not to be processed.

#include <cstdint>
#include <vector>

#include <pumice/io/point_cloud.hpp>

namespace pumice::detail {

/// A withheld point counts as withheld, whatever its class.
enum class Exclusion : std::uint8_t { none, withheld, noise };

/// The field that holds ASPRS codes, or null. Unlike `PointCloud::find`, it takes neither "label"
/// nor "class", in which 7 and 18 mean whatever a data set or a model chose.
const Field* find_asprs_classes(const PointCloud& cloud);

/// Whether the ASPRS code is that of low or high noise.
inline bool is_noise(float code) { return code == 7 || code == 18; }

/// One for each point.
std::vector<Exclusion> find_exclusions(const PointCloud& cloud);

}  // namespace pumice::detail
