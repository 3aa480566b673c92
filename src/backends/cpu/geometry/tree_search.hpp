#pragma once

#include "core/backend.hpp"

namespace pumice::detail::cpu_target {

/// Gives the results of the portable `run`, a node or a leaf at a time.
void run_search(const Stream& stream, const SearchJob& job);

}  // namespace pumice::detail::cpu_target
