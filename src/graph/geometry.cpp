#include "graph/geometry.hpp"

#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>

#include "sparse/contractions.hpp"
#include "sparse/coordinate_set.hpp"

namespace pumice::detail::graph {

Geometry::Geometry(const Graph& graph, std::span<const Voxels> inputs,
                   std::optional<std::int64_t> batches)
    : graph_(graph), batches_(batches), grids_(graph.grids), maps_(graph.maps.size()) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) grids_[i] = {inputs[i], Shape{inputs[i]->rows()}};
  }
  build_ready_maps();
}

std::int64_t Geometry::batches() const {
  if (batches_) return *batches_;
  return voxels(0) ? CoordinateSet::of(*voxels(0)).batch_count("run", {}) : 0;
}

std::optional<Shape> Geometry::shape_of(const Type& type) const {
  std::optional<Shape> shape = grids_[type.grid].shape;
  if (shape && type.channels > 0) shape->push_back(type.channels);
  return shape;
}

void Geometry::set_voxels(int grid, const sparse::Coordinates& coordinates) {
  adopt_outputs(grid, coordinates);
  build_ready_maps();
}

void Geometry::learn_shape(const Type& type, const Tensor& value) {
  learn_rows(type.grid, {value.shape().begin(), value.shape().end() - (type.channels > 0)});
}

const Shape& Geometry::learn_rows(int grid, const Shape& rows) {
  std::optional<Shape>& shape = grids_[grid].shape;
  if (!shape) shape = rows;
  return *shape;
}

std::vector<WantedMap> Geometry::ready_submanifold_maps() const {
  std::vector<WantedMap> ready;
  for (std::size_t i = 0; i < maps_.size(); ++i) {
    const GraphMap& map = graph_.maps[i];
    const Voxels& inputs = voxels(map.input_grid);
    if (maps_[i] || !inputs || map.is_onto || map.spec.kind != MapKind::submanifold) continue;
    ready.push_back({&map.spec, &*inputs});
  }
  return ready;
}

void Geometry::build_ready_maps() {
  std::vector<const sparse::KernelMap*> convolved;
  // A map to new rows waits for their count, so those go first, while little else is queued.
  for (const bool makes_rows : {true, false}) {
    if (!makes_rows) expect_submanifold_maps(ready_submanifold_maps());
    for (std::size_t i = 0; i < maps_.size(); ++i) {
      const GraphMap& map = graph_.maps[i];
      const Voxels& inputs = voxels(map.input_grid);
      const Voxels& outputs = voxels(map.output_grid);
      if (maps_[i] || !inputs) continue;
      if (makes_rows != (!map.is_onto && map.spec.kind != MapKind::submanifold)) continue;
      if (!map.is_onto) {
        maps_[i] = build_map(map.spec, *inputs);
        adopt_outputs(map.output_grid, maps_[i]->outputs());
      } else if (outputs) {
        maps_[i] = map.reverses >= 0 ? maps_[map.reverses]->inverse()
                                     : build_map(map.spec, *inputs, &*outputs);
      }
      if (maps_[i] && map.is_convolved && maps_.size() > 1) convolved.push_back(&*maps_[i]);
    }
  }
  if (convolved.empty()) return;
  expect_convolutions(current_stream(convolved[0]->inputs().device()), convolved);
}

void Geometry::adopt_outputs(int grid, const sparse::Coordinates& made) {
  const Voxels& given = voxels(grid);
  if (!given) grids_[grid] = {made, Shape{made.rows()}};
  if (*given == made) return;
  // A caller may have rebuilt the voxels that it gives to an inverse convolution.
  if (given->rows() != made.rows() || given->extent() != made.extent() ||
      !all(equal(given->indices(), made.indices())).item<bool>()) {
    fail(ErrorKind::value, "an inverse convolution got ", given->rows(),
         " voxels that are not the ", made.rows(),
         " made by the layer that it undoes, in their order");
  }
}

}  // namespace pumice::detail::graph
