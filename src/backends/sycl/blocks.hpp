#pragma once

// What the kernels for CPU devices share. There a work-item is a whole core, and barriers are
// costly.

#include "backends/sycl/cores.hpp"
#include "backends/sycl/vectors.hpp"

namespace pumice::detail::sycl_target {

/// A few rows times one vector of columns. With
/// AVX2 its products take 12 of the 16 registers.
template <class T>
struct RowGroup {
  static constexpr int rows = 6;
  using Sums = Vector<T, cpu_lanes<T>>;

  /// Sums `left(row, k) * right(k)` over the depth.
  template <class Left, class Right>
  PUMICE_IN_KERNEL RowGroup(std::int64_t depth, const Left& left, const Right& right) {
#pragma unroll
    for (Sums& product : products) product = 0;
#pragma unroll 2
    for (std::int64_t k = 0; k < depth; ++k) {
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        const Sums spread = left(r, k);
        products[r] = __builtin_elementwise_fma(spread, right(k), products[r]);
      }
    }
  }

  Sums products[rows];
};

}  // namespace pumice::detail::sycl_target
