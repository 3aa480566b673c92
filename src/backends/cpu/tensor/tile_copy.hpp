#pragma once

#include <array>
#include <cstdint>

namespace pumice::detail::cpu_target {

inline constexpr int tile_axes = 3;

/// Columns, rows and planes.
using Extent = std::array<std::int64_t, tile_axes>;

struct Block {
  char* data;
  Extent strides;  ///< In bytes.

  char* row(std::int64_t row, std::int64_t plane) const {
    return data + row * strides[1] + plane * strides[2];
  }
};

/// Copies elements of `bytes` bytes between two blocks that do not overlap.
void copy_tile(int bytes, const Extent& extent, const Block& to, const Block& from);

}  // namespace pumice::detail::cpu_target
