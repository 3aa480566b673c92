#pragma once

#include <vector>

#include "core/jobs/filter_gradient.hpp"

namespace pumice::detail::cuda_target {

/// One compiled kernel of a contraction. A block sums a tile of `rows` by `columns`, `depth` input
/// channels or pairs at a time.
template <class Job>
struct Contractor {
  const char* name;
  void (*function)(Job);
  int rows;
  int columns;
  int depth;
  int threads;
  int shared_bytes;
  int shared_bytes_per_tap = 0;
  /// It needs sm_90a, and takes no chains. A convolution's blocks stay and take tile after tile.
  bool uses_warpgroups = false;
  /// It runs on the older tensor cores, and takes no chains.
  bool is_lean = false;
  /// It sums float32 on float64 tensor cores, which it needs to be those of sm_90.
  bool uses_wide_products = false;
  /// On one multiprocessor at once. Found when the kernel is loaded.
  int resident_blocks = 0;
};

enum Arithmetic { float16, bfloat16, tf32, float32, float64 };
inline constexpr int arithmetics = float64 + 1;

// In files of their own, which compile side by side.
std::vector<Contractor<ConvJob>> staged_kernels(Arithmetic arithmetic);
std::vector<Contractor<ConvJob>> lean_kernels(Arithmetic arithmetic);
std::vector<Contractor<ConvJob>> warpgroup_kernels(Arithmetic arithmetic);
std::vector<Contractor<FilterGradientJob>> filter_gradient_kernels(Arithmetic arithmetic);
// In place of all but the lean ones for float16, where Turing's code runs.
std::vector<Contractor<ConvJob>> turing_conv_kernels(Arithmetic arithmetic);
std::vector<Contractor<FilterGradientJob>> turing_gradient_kernels(Arithmetic arithmetic);

}  // namespace pumice::detail::cuda_target
