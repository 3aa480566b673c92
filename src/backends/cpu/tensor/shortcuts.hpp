#pragma once

#include <cstdint>
#include <optional>

#include "backends/cpu/tensor/tiles.hpp"

namespace pumice::detail::cpu_target {

/// What a shortcut's loop reads, and so must outlive it.
struct ShortcutState {
  DenseLoop formula;
  Divisor divisor;
};

/// A faster loop than the op's formula, for some divisions, powers and shifts.
std::optional<TiledLoop> find_shortcut(const ElementwiseJob& job, ShortcutState& state);

}  // namespace pumice::detail::cpu_target
