#pragma once

// Both contractions in bfloat16, on Intel's matrix units. They take subnormal numbers as zero.

#include "core/jobs/filter_gradient.hpp"

namespace pumice::detail::cpu_target {

inline constexpr FilterLayout amx_filter_layout{
    .panel = 32, .in_multiple = 1, .paired_multiple = 32};
inline constexpr int amx_chunk_pairs = 128;

/// The first call asks the system for the tiles' registers.
bool has_amx();

void run_on_amx(const ConvJob& job);
void run_on_amx(const FilterGradientJob& job);

}  // namespace pumice::detail::cpu_target
