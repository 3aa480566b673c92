#pragma once

#include "core/jobs/linalg.hpp"

namespace pumice::detail::cpu_target {

/// Gives each matrix a vector lane. The results have the portable kernel's bits.
template <class T>
void run_in_lanes(const Eigh3& step);

}  // namespace pumice::detail::cpu_target
