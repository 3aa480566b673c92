#include "backends/cpu/tensor/tiles.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include <pumice/kernel/launch_cpu.hpp>

#include "backends/cpu/tensor/long_rows.hpp"
#include "backends/cpu/tensor/tile_copy.hpp"
#include "core/integer_math.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr std::int64_t cache_line = 64;
constexpr std::int64_t streamed_tile_bytes = 4 << 10;
constexpr std::int64_t crossed_tile_bytes = 128 << 10;
constexpr std::int64_t crossed_rows = 64;
/// Shorter rows are joined in a buffer, so that one call of the loop covers many.
constexpr std::int64_t long_row_bytes = 128;

/// Too large for the stack of a caller's thread. Only the parts that are used take memory.
auto& buffers_of_thread() {
  struct alignas(cache_line) Buffers {
    char bytes[most_operands][crossed_tile_bytes];
  };
  thread_local const auto buffers = std::make_unique_for_overwrite<Buffers>();
  return buffers->bytes;
}

class Tiling {
 public:
  Tiling(const Walk<most_operands>& walk, const ElementBytes& bytes) : walk_(walk), bytes_(bytes) {
    for (; walk_.ndim < tile_axes; ++walk_.ndim) {
      walk_.shape[walk_.ndim] = 1;
      for (auto& strides : walk_.strides) strides[walk_.ndim] = 0;
    }
    const int widest = std::ranges::max(bytes);
    const bool crossed = bring_crossing_axis_second();
    const std::int64_t* shape = walk_.shape;
    const std::int64_t room = (crossed ? crossed_tile_bytes : streamed_tile_bytes) / widest;
    tile_[0] = std::min(shape[0], crossed ? room / std::min(shape[1], crossed_rows) : room);
    tile_[1] = std::min(shape[1], room / tile_[0]);
    const bool whole_planes = tile_[0] == shape[0] && tile_[1] == shape[1];
    tile_[2] = whole_planes ? std::min(shape[2], room / (tile_[0] * tile_[1])) : 1;
    for (int k = 0; k < most_operands && tile_[0] * widest >= long_row_bytes; ++k) {
      by_rows_ = by_rows_ || (bytes[k] > 0 && is_dense(k, 1) && !is_dense(k, tile_axes));
    }

    for (int axis = 0; axis < walk_.ndim; ++axis) {
      tiles_[axis] = axis < tile_axes ? ceil_div(shape[axis], tile_[axis]) : shape[axis];
      tile_count_ *= tiles_[axis];
    }
    for (int k = 0; k < most_operands; ++k) {
      buffered_[k] = bytes[k] > 0 && !is_dense(k, by_rows_ ? 1 : tile_axes);
    }
  }

  std::int64_t tile_count() const { return tile_count_; }
  std::int64_t tile_size() const { return tile_[0] * tile_[1] * tile_[2]; }

  void run(const TiledLoop& work, std::int64_t begin, std::int64_t end) const {
    auto& buffers = buffers_of_thread();
    // What each buffer holds. A scalar, or a row that is broadcast, is buffered only once.
    const char* held[most_operands] = {};
    Extent held_extent{};
    std::int64_t position[max_dims];
    std::int64_t rest = begin;
    for (int axis = 0; axis < walk_.ndim; rest /= tiles_[axis++])
      position[axis] = rest % tiles_[axis];

    for (std::int64_t tile = begin; tile < end; ++tile) {
      const Extent extent = extent_at(position);
      Block own[most_operands];
      Block used[most_operands];
      for (int k = 0; k < most_operands; ++k) {
        used[k] = own[k] = block_at(k, position);
        if (!buffered_[k]) continue;
        const std::int64_t row = extent[0] * bytes_[k];
        used[k] = {buffers[k], {bytes_[k], row, extent[1] * row}};
        if (k == 0 || (held[k] == own[k].data && held_extent == extent)) continue;
        copy_tile(bytes_[k], extent, used[k], own[k]);
        held[k] = own[k].data;
      }
      held_extent = extent;
      compute(work, extent, used);
      if (buffered_[0]) copy_tile(bytes_[0], extent, own[0], used[0]);
      for (int axis = 0; axis < walk_.ndim && ++position[axis] == tiles_[axis]; ++axis) {
        position[axis] = 0;
      }
    }
  }

 private:
  /// Looks for a transposed input, whose memory runs along another axis than the target's.
  bool bring_crossing_axis_second() {
    for (const auto& strides : walk_.strides) {
      int best = 0;
      for (int axis = 1; axis < walk_.ndim; ++axis) {
        if (strides[axis] != 0 && std::abs(strides[axis]) < std::abs(strides[best])) best = axis;
      }
      if (best == 0) continue;
      swap_axes(1, best);
      // Work along the axis that leaves fewer operands to transpose, even if one is the target.
      if (dense_bytes_along(1) > dense_bytes_along(0)) swap_axes(0, 1);
      return true;
    }
    return false;
  }

  void swap_axes(int first, int second) {
    std::swap(walk_.shape[first], walk_.shape[second]);
    for (auto& strides : walk_.strides) std::swap(strides[first], strides[second]);
  }

  int dense_bytes_along(int axis) const {
    int total = 0;
    for (int k = 0; k < most_operands; ++k) {
      if (walk_.strides[k][axis] == bytes_[k]) total += bytes_[k];
    }
    return total;
  }

  /// Whether an operand has no gaps in the first `axes` axes of a tile.
  bool is_dense(int k, int axes) const {
    std::int64_t step = bytes_[k];
    for (int axis = 0; axis < axes; step *= tile_[axis++]) {
      if (tile_[axis] > 1 && walk_.strides[k][axis] != step) return false;
    }
    return true;
  }

  Extent extent_at(const std::int64_t* position) const {
    Extent extent;
    for (int axis = 0; axis < tile_axes; ++axis) {
      extent[axis] = std::min(tile_[axis], walk_.shape[axis] - position[axis] * tile_[axis]);
    }
    return extent;
  }

  Block block_at(int k, const std::int64_t* position) const {
    const std::int64_t* strides = walk_.strides[k];
    Block block{walk_.data[k], {strides[0], strides[1], strides[2]}};
    for (int axis = 0; axis < walk_.ndim; ++axis) {
      block.data += position[axis] * (axis < tile_axes ? tile_[axis] : 1) * strides[axis];
    }
    return block;
  }

  void compute(const TiledLoop& work, const Extent& extent, const Block* blocks) const {
    const Extent calls = by_rows_ ? extent : Extent{extent[0] * extent[1] * extent[2], 1, 1};
    char* data[most_operands];
    for (std::int64_t plane = 0; plane < calls[2]; ++plane) {
      for (std::int64_t row = 0; row < calls[1]; ++row) {
        for (int k = 0; k < most_operands; ++k) data[k] = blocks[k].row(row, plane);
        work.loop(data, calls[0], work.context);
      }
    }
  }

  Walk<most_operands> walk_;
  ElementBytes bytes_;
  Extent tile_{};
  std::int64_t tiles_[max_dims] = {};
  std::int64_t tile_count_ = 1;
  bool by_rows_ = false;
  bool buffered_[most_operands] = {};
};

/// Small dense operands need no walk, which would take longer than their loop.
bool try_one_call(const TiledLoop& work, const Tensor& target,
                  const std::array<SizedInput, most_operands - 1>& inputs) {
  if (!target.is_contiguous() || target.size() > cost_per_thread ||
      target.size() * work.cost > cost_per_thread) {
    return false;
  }
  char* data[most_operands] = {static_cast<char*>(target.data())};
  for (int k = 1; k < most_operands; ++k) {
    if (inputs[k - 1].bytes == 0) continue;
    const Tensor* input = inputs[k - 1].tensor;
    if (input == nullptr || !input->is_contiguous() || input->size() != target.size()) return false;
    data[k] = static_cast<char*>(input->data());
  }
  work.loop(data, target.size(), work.context);
  return true;
}

}  // namespace

void run_tiled(const TiledLoop& work, const Tensor& target,
               const std::array<SizedInput, most_operands - 1>& inputs) {
  if (try_one_call(work, target, inputs)) return;
  Walk<most_operands> walk =
      make_walk<most_operands>({&target, inputs[0].tensor, inputs[1].tensor, inputs[2].tensor});
  const ElementBytes bytes{itemsize(target.dtype()), inputs[0].bytes, inputs[1].bytes,
                           inputs[2].bytes};
  std::uint64_t scalars[most_operands];
  for (int k = 1; k < most_operands; ++k) {
    if (walk.data[k] != nullptr) continue;
    scalars[k] = inputs[k - 1].bits;
    walk.data[k] = reinterpret_cast<char*>(&scalars[k]);
  }
  if (has_long_rows(walk, bytes)) return run_long_rows(work, walk, bytes);
  const Tiling tiling(walk, bytes);
  for_each_range(tiling.tile_count(), ceil_div(cost_per_thread, work.cost * tiling.tile_size()),
                 [&](std::int64_t begin, std::int64_t end) { tiling.run(work, begin, end); });
}

}  // namespace pumice::detail::cpu_target
