#pragma once

#include <pumice/model.hpp>

#include "graph/geometry.hpp"
#include "graph/plan.hpp"

namespace pumice::detail {

/// Carries out a plan, and fills in the scores and the outputs. They are on the device, in storage
/// of their own. Waits only for the row count of a grid that depends on the features.
Prediction execute(const Plan& plan, Geometry& geometry, const Tensor& features);

}  // namespace pumice::detail
