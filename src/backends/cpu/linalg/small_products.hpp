#pragma once

#include "core/jobs/matmul.hpp"

namespace pumice::detail::cpu_target {

/// Multiplies dense float points by a matrix of up to 4 x 4, or batches of such square matrices.
/// Returns false, having done nothing, for any other job.
bool try_small_product(const MatmulJob& job);

}  // namespace pumice::detail::cpu_target
