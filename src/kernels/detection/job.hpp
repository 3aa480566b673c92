#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/geometry/selection.hpp"

namespace pumice::detail {

/// Runs one of the detection functors on items 0 to `count`. Listing a functor here is all that a
/// back end needs.
struct DetectionJob {
  std::int64_t count;
  std::variant<UnravelCells> functor;
};

}  // namespace pumice::detail
