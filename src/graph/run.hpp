#pragma once

// One run of a plan, for the runner, for a tile or for training. call.hpp has its two passes.

#include <any>
#include <memory>
#include <vector>

#include <pumice/program.hpp>

#include "graph/geometry.hpp"
#include "graph/plan.hpp"
#include "graph/saved_values.hpp"

namespace pumice::detail::graph {

/// What the forward and backward passes of one run share.
struct Run {
  std::shared_ptr<const Plan> plan;
  Geometry geometry;
  Device device;
  /// That of every value whose type names no other.
  DType dtype;
  bool allow_tf32 = false;
  bool casts_weights = false;
  /// Set if there may be a backward pass.
  std::optional<SavedValues> saved{};
  /// What each step's op left for its backward pass, on the host.
  std::vector<std::any> notes{};

  DType dtype_of(int value) const { return plan->graph.type_of(value).dtype.value_or(dtype); }
  std::optional<Shape> shape_of(int value) const {
    return geometry.shape_of(plan->graph.type_of(value));
  }
};

}  // namespace pumice::detail::graph
