#pragma once

// The executor: one run of a plan, for the runner, for a tile or for training.

#include <any>
#include <memory>
#include <span>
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

/// Returns the graph's outputs. `arguments` are its inputs, then any live parameters. Without
/// `memory`, the outputs may be views of larger blocks. It waits only for the row count of a grid
/// that depends on the features.
std::vector<Tensor> run_forward(Run& run, std::span<const std::optional<Tensor>> arguments,
                                ResultMemory* memory = nullptr);

}  // namespace pumice::detail::graph
