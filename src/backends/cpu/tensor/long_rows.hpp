#pragma once

#include "backends/cpu/tensor/tiles.hpp"

namespace pumice::detail::cpu_target {

using ElementBytes = std::array<int, most_operands>;

/// Whether the walk is one row or long ones, along which each operand is dense or a single value.
bool has_long_rows(const Walk<most_operands>& walk, const ElementBytes& bytes);

void run_long_rows(const TiledLoop& work, const Walk<most_operands>& walk,
                   const ElementBytes& bytes);

}  // namespace pumice::detail::cpu_target
