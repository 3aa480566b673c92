#pragma once

#include "core/backend.hpp"

namespace pumice::detail::cpu_target {

/// Gives the results of the portable `run`, and applies batch norms with the widest vectors.
void run_rows(const Stream& stream, const RowJob& job);

}  // namespace pumice::detail::cpu_target
