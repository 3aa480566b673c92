#pragma once

// A window's arithmetic on whole grids: checks, extents and bounds. All on the host.

#include <string_view>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>

#include "sparse/cells.hpp"

namespace pumice::detail {

GridWindow checked_window(std::string_view op, const sparse::Window& window, int dims);

/// The extent of the other grid. Empty if `extent` is.
std::vector<int> coarse_extent(std::string_view op, const GridWindow& window,
                               const std::vector<int>& extent, sparse::OutputRule rule);
std::vector<int> fine_extent(std::string_view op, const GridWindow& window,
                             const std::vector<int>& extent);

/// A box round the sites that taps reach on the other grid. Throws if reaching them leaves int32.
Bounds coarse_bounds(std::string_view op, const GridWindow& window, const Bounds& fine,
                     sparse::OutputRule rule);
Bounds fine_bounds(std::string_view op, const GridWindow& window, const Bounds& coarse);

}  // namespace pumice::detail
