#pragma once

#include "kernels/geometry/maps.hpp"

namespace pumice::detail::cpu_target {

/// Runs all the items of `job`.
void look_up_taps(const LookUpTaps& job);

}  // namespace pumice::detail::cpu_target
