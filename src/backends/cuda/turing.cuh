#pragma once

// Turing, sm_75, has no asynchronous copies, no tensor cores for bfloat16 or tf32, and 64 KB of
// shared memory. It gets kernels of its own, which only a build for it compiles.

#include <algorithm>

namespace pumice::detail::cuda_target {

inline constexpr bool has_turing_code = std::min({__CUDA_ARCH_LIST__}) < 800;

/// By the code and not by the GPU, since a later one may run Turing's PTX.
bool runs_turing_code(int device);

}  // namespace pumice::detail::cuda_target
