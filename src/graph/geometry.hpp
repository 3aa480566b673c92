#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>

#include "graph/graph.hpp"

namespace pumice::detail {

/// The grids and kernel maps of one run. Each map is built as soon as its grids are known, which
/// for most networks is at once: the host then never waits between two layers.
class Geometry {
 public:
  /// By default the last batch is the highest in `input`.
  Geometry(const Graph& graph, const sparse::Coordinates& input,
           std::optional<std::int64_t> batches);

  std::int64_t batches() const { return batches_; }
  const sparse::KernelMap& map(int number) const { return *maps_[number]; }
  /// Set for a grid of voxels that has been made.
  const std::optional<sparse::Coordinates>& voxels(int grid) const { return voxels_[grid]; }
  /// For a grid that depends on the features, such as a pruned one.
  void set_voxels(int grid, const sparse::Coordinates& coordinates);

 private:
  void build_ready_maps();
  std::optional<sparse::KernelMap> link(const MapSpec& spec) const;

  const Graph& graph_;
  std::int64_t batches_;
  std::vector<std::optional<sparse::Coordinates>> voxels_;
  std::vector<std::optional<sparse::KernelMap>> maps_;
};

}  // namespace pumice::detail
