#pragma once

#include <optional>

#include "backends/cpu/tensor/tiles.hpp"

namespace pumice::detail::cpu_target {

/// A loop over floats or doubles on the C library's vector form of `op`, if it has one.
std::optional<TiledLoop> vector_math_loop(Op op, bool doubles);

}  // namespace pumice::detail::cpu_target
