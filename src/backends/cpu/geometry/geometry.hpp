#pragma once

#include "core/backend.hpp"

namespace pumice::detail::cpu_target {

/// Gives the results of the portable `run`, by faster loops where there are any.
void run_geometry(const Stream& stream, const GeometryJob& job);

}  // namespace pumice::detail::cpu_target
