#include "graph/geometry.hpp"

#include "sparse/coordinate_set.hpp"

namespace pumice::detail {
namespace {

using Kind = MapSpec::Kind;

std::int64_t count_batches(const sparse::Coordinates& coordinates) {
  if (coordinates.rows() == 0) return 0;
  return std::int64_t{CoordinateSet::of(coordinates).bounds.high[0]} + 1;
}

}  // namespace

Geometry::Geometry(const Graph& graph, const sparse::Coordinates& input,
                   std::optional<std::int64_t> batches)
    : graph_(graph),
      batches_(batches.value_or(count_batches(input))),
      voxels_(graph.grids.size()),
      maps_(graph.maps.size()) {
  set_voxels(0, input);
}

void Geometry::set_voxels(int grid, const sparse::Coordinates& coordinates) {
  voxels_[grid] = coordinates;
  build_ready_maps();
}

void Geometry::build_ready_maps() {
  // A map to new rows waits for their count, so those go first, while little else is queued.
  for (std::size_t i = 0; i < maps_.size(); ++i) {
    const MapSpec& spec = graph_.maps[i];
    const std::optional<sparse::Coordinates>& inputs = voxels_[spec.input_grid];
    if (!inputs || voxels_[spec.output_grid]) continue;
    if (spec.kind == Kind::strided) maps_[i] = sparse::strided_map(*inputs, spec.window, spec.rule);
    if (spec.kind == Kind::transposed) maps_[i] = sparse::transposed_map(*inputs, spec.window);
    if (maps_[i]) voxels_[spec.output_grid] = maps_[i]->outputs();
  }
  for (std::size_t i = 0; i < maps_.size(); ++i) {
    if (!maps_[i]) maps_[i] = link(graph_.maps[i]);
  }
}

std::optional<sparse::KernelMap> Geometry::link(const MapSpec& spec) const {
  const std::optional<sparse::Coordinates>& inputs = voxels_[spec.input_grid];
  const std::optional<sparse::Coordinates>& outputs = voxels_[spec.output_grid];
  if (!inputs || !outputs) return std::nullopt;
  switch (spec.kind) {
    case Kind::submanifold:
      return sparse::submanifold_map(*inputs, spec.window.size, spec.window.dilation);
    case Kind::inverse: return map(spec.forward).inverse();
    case Kind::transposed_onto:
      return sparse::map_between(*outputs, *inputs, spec.window).inverse();
    default: return sparse::map_between(*inputs, *outputs, spec.window);
  }
}

}  // namespace pumice::detail
