#pragma once

// Submanifold maps, whose outputs are their inputs.

#include <span>

#include "sparse/coordinate_set.hpp"

namespace pumice::detail {

/// `window` is checked, and not yet centred.
CachedMap map_to_same_rows(std::string_view op, CoordinateSet& set, const GridWindow& window);

struct NeighborRequest {
  CoordinateSet* set;
  GridWindow window;
};

/// Caches those of the maps that are small, ahead of their use, in the launches that one would
/// take. The sets are on one device.
void build_together(std::string_view op, std::span<const NeighborRequest> requests);

}  // namespace pumice::detail
