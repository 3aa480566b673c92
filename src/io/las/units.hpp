#pragma once

#include <string>

#include <pumice/io/point_cloud.hpp>

namespace pumice::detail {

/// Two files share a system if they have the same key for it. A key is empty if the file states no
/// such system, and is the EPSG code wherever there is one.
struct SystemKeys {
  std::string horizontal;
  std::string vertical;
};

SystemKeys system_keys(const CloudMetadata& metadata);

}  // namespace pumice::detail
