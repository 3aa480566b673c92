#pragma once

#include "core/backend.hpp"

namespace pumice::detail::cpu_target {

/// The portable `run`, but for sums over the segments of one dense channel.
void run_points(const Stream& stream, const PointJob& job);

}  // namespace pumice::detail::cpu_target
