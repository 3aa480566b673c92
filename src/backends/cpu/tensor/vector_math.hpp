#pragma once

// Loops that a compiler does not vectorise by itself. Each is null where there is no such loop.

#include "backends/cpu/tensor/tiles.hpp"

namespace pumice::detail::cpu_target {

/// For exp, sin and the like, on float32 or float64.
DenseLoop vector_math_loop(Op op, DType dtype);
/// Between float16 and float32.
DenseLoop vector_cast_loop(DType to, DType from);

}  // namespace pumice::detail::cpu_target
