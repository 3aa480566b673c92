#pragma once

// Element-wise work on the CPU has one loop for each op and type, over dense arrays. Operands with
// other strides pass through buffers, a tile at a time.

#include <array>
#include <cstdint>

#include <pumice/kernel/walk.hpp>

#include "core/jobs/elementwise.hpp"

namespace pumice::detail::cpu_target {

inline constexpr int most_operands = 4;

/// Computes `count` elements of `data[0]` from the arrays after it.
using DenseLoop = void (*)(char* const* data, std::int64_t count, const void* context);

struct TiledLoop {
  DenseLoop loop;
  const void* context = nullptr;
  /// Roughly the time for one element, in units of that to move a byte.
  int cost;
};

/// The cost that pays for waking a thread.
inline constexpr std::int64_t cost_per_thread = 1 << 18;

/// An input of `bytes` bytes for each element, or none if that is 0.
struct SizedInput : Input {
  int bytes = 0;
};

void run_tiled(const TiledLoop& work, const Tensor& target,
               const std::array<SizedInput, most_operands - 1>& inputs);

/// The loop that casts `data[1]` into `data[0]`.
DenseLoop cast_loop(DType to, DType from);

}  // namespace pumice::detail::cpu_target
