#pragma once

#include "backends/cuda/conv/ptx.cuh"
#include "core/formulas/activations.hpp"

namespace pumice::detail::cuda_target {

/// GELU for a 16-bit result, within 7e-7, in a third of the instructions that `erf` takes. The
/// polynomial is a minimax fit, up to 6, of the base-2 logarithm of the normal distribution's tail.
__device__ __forceinline__ float quick_gelu(float x) {
  const float distance = fminf(fabsf(x), 6);
  float sum = 2.93939634e-05F;
#pragma unroll
  for (const float term :
       {-0.000717597997F, 0.00784573074F, -0.0529660702F, -0.459130236F, -1.15109598F, -1.0F}) {
    sum = fma(sum, distance, term);
  }
  return fma(-distance, quick_exp2(sum), relu(x));
}

}  // namespace pumice::detail::cuda_target
