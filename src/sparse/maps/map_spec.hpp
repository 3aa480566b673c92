#pragma once

// The one description of a kernel map, and the function behind every way to get one.

#include <span>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>

namespace pumice::detail {

/// `strided` has the output rule `reached`.
enum class MapKind : std::uint8_t { submanifold, strided, strided_cells, transposed };

struct MapSpec {
  MapKind kind = MapKind::submanifold;
  /// A submanifold map has stride 1 and padding 0 here, and centres its window itself.
  sparse::Window window{};
  /// Numbers the taps as MinkowskiEngine does, so that its weights need no copy.
  bool first_axis_fastest = false;
  /// If there are any, the map has only these of the window's taps, in this order. They do not
  /// change the output voxels.
  std::vector<int> taps{};
};

/// The map from `inputs` to the voxels that `spec` makes of them, or else to those of `onto`. It is
/// cached with the voxels.
sparse::KernelMap build_map(const MapSpec& spec, const sparse::Coordinates& inputs,
                            const sparse::Coordinates* onto = nullptr);

struct WantedMap {
  const MapSpec* spec;
  const sparse::Coordinates* inputs;
};

/// Says that `build_map` will be asked for each. A GPU builds small maps quicker together.
void expect_submanifold_maps(std::span<const WantedMap> maps);

}  // namespace pumice::detail
