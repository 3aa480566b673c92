#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <pumice/tensor.hpp>

#include "graph/geometry.hpp"
#include "graph/plan.hpp"

namespace pumice::detail {

/// One block for a run's values, in which those that are never alive together overlap. On the
/// host, the pool would keep resident a block of each size that the run passes through.
class Workspace {
 public:
  /// Holds nothing on another device.
  Workspace(const Plan& plan, const Geometry& geometry, Device device);

  /// Room for a node's value, if it has a place here.
  std::optional<Tensor> place_of(int node) const { return places_[node]; }

 private:
  std::vector<std::optional<Tensor>> places_;
};

}  // namespace pumice::detail
