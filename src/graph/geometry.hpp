#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace pumice::detail::graph {

/// The grids and kernel maps of one run. Each map is built as soon as its grids are known, which
/// for most networks is at once: the host then never waits between two layers.
class Geometry {
 public:
  using Voxels = std::optional<sparse::Coordinates>;

  /// `inputs` has the voxels of each of the graph's inputs that is on voxels. By default the last
  /// batch is the highest in the first.
  Geometry(const Graph& graph, std::span<const Voxels> inputs, std::optional<std::int64_t> batches);

  std::int64_t batches() const;
  const sparse::KernelMap& map(int number) const { return *maps_[number]; }
  /// Set for a grid of voxels that has been made.
  const Voxels& voxels(int grid) const { return grids_[grid].voxels; }
  /// The shape of a value of this type, once its grid is known.
  std::optional<Shape> shape_of(const Type& type) const;

  /// For a grid that depends on the features, such as a pruned one.
  void set_voxels(int grid, const sparse::Coordinates& coordinates);
  /// Takes the shape of a grid that is still unknown from a value on it.
  void learn_shape(const Type& type, const Tensor& value);
  /// The same from the axes before the channels. Returns those that the grid has.
  const Shape& learn_rows(int grid, const Shape& rows);

 private:
  struct Grid {
    Voxels voxels;
    /// The axes before the channels.
    std::optional<Shape> shape;
  };

  std::vector<WantedMap> ready_submanifold_maps() const;
  void build_ready_maps();
  void adopt_outputs(int grid, const sparse::Coordinates& made);

  const Graph& graph_;
  std::optional<std::int64_t> batches_;
  std::vector<Grid> grids_;
  std::vector<std::optional<sparse::KernelMap>> maps_;
};

}  // namespace pumice::detail::graph
