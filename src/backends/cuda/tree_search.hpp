#pragma once

#include "core/backend.hpp"

namespace pumice::detail::cuda_target {

/// Gives the results of the portable `run`, with a warp for each query.
void run_search(const Stream& stream, const SearchJob& job);

}  // namespace pumice::detail::cuda_target
