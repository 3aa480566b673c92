#pragma once

#include <optional>
#include <vector>

#include "graph/geometry.hpp"
#include "graph/plan.hpp"

namespace pumice::detail::graph {

/// Room for a run's values, by their numbers, in one block in which those that are never alive
/// together overlap. It is for the host, whose pool would keep resident a block of each size that
/// the run passes through. Some values get none.
std::vector<std::optional<Tensor>> make_workspace(const Plan& plan, const Geometry& geometry,
                                                  DType dtype);

}  // namespace pumice::detail::graph
