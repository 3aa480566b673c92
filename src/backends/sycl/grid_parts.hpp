#pragma once

// Layouts that make no good grid for element-wise work pass through dense buffers.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <utility>

#include "backends/sycl/cores.hpp"
#include "backends/sycl/device_traits.hpp"
#include "backends/sycl/grid.hpp"
#include "core/elements.hpp"

namespace pumice::detail::sycl_target {

inline constexpr int most_grid_axes = 3;

/// Moves an operand's elements, from `first` on, to or from a dense buffer.
template <class W>
struct MoveRange {
  Locator<1> operand;
  std::int64_t first;
  W* buffer;
  bool fills_buffer;

  PUMICE_IN_KERNEL void operator()(std::int64_t i) const {
    W* element = reinterpret_cast<W*>(operand.walk.data[0] + operand.offset(0, first + i));
    if (fills_buffer) {
      buffer[i] = *element;
    } else {
      *element = buffer[i];
    }
  }
};

/// Copies a column-major matrix to a row-major buffer, a square for each core of a CPU.
template <class W>
struct TurnSquares {
  static constexpr int side = 64;

  const W* source;
  std::int64_t column_stride;
  W* buffer;
  std::int64_t rows;
  std::int64_t columns;

  PUMICE_IN_KERNEL void operator()(std::int64_t index) const {
    const std::int64_t top = index % ceil_div(rows, side) * side;
    const std::int64_t left = index / ceil_div(rows, side) * side;
    const std::int64_t height = lesser<std::int64_t>(side, rows - top);
    const std::int64_t width = lesser<std::int64_t>(side, columns - left);
    W square[side][side];
    for (std::int64_t c = 0; c < width; ++c) {
      const W* column = source + (left + c) * column_stride + top;
      if (height == side) {
        __builtin_memcpy(square[c], column, sizeof(square[c]));
      } else {
        for (std::int64_t r = 0; r < height; ++r) square[c][r] = column[r];
      }
    }
    for (std::int64_t r = 0; r < height; ++r) {
      W* row = buffer + (top + r) * columns + left;
#pragma unroll 8
      for (std::int64_t c = 0; c < width; ++c) row[c] = square[c][r];
    }
  }
};

/// Cuts a walk into parts that MapElements can take, and calls `visit(part)` for each.
template <int N>
class GridParts {
 public:
  using Visit = std::function<void(const Walk<N>&)>;

  GridParts(const Stream& stream, const Walk<N>& walk, const std::array<int, N>& bytes, Visit visit)
      : stream_(stream), walk_(walk), bytes_(bytes), visit_(std::move(visit)) {}

  void run() const {
    const std::int64_t columns = walk_.shape[0];
    const bool is_gpu = device_traits(stream_.device()).is_gpu;
    // A CPU device does short rows one element at a time, and so does a GPU with ragged ones.
    const bool has_many_rows =
        walk_.ndim > 1 && walk_.count >= (is_gpu ? 1024 : 16) * joined_rows * columns;
    const bool are_short = columns < 4 * grid_lanes && (!is_gpu || columns % 8 != 0);
    if (has_many_rows && are_short && can_join_rows()) return join_rows();
    if (walk_.ndim > most_grid_axes || walk_.strides[0][0] != bytes_[0] ||
        (!is_gpu && has_many_rows && columns < grid_lanes)) {
      return pass_through_buffers();
    }
    if constexpr (builds_spirv) {
      for (int k = 1; !is_gpu && k < N; ++k) {
        if (is_worth_turning(k)) return turn_bands();
      }
    }
    visit_(walk_);
  }

 private:
  static constexpr std::int64_t joined_rows = 256;
  static constexpr std::int64_t buffer_elements = 1 << 21;

  /// Whether operand `k` is as if it had one axis, with this stride.
  bool is_flat(int k, std::int64_t stride) const {
    for (int axis = 0; axis < walk_.ndim; stride *= walk_.shape[axis++]) {
      if (walk_.strides[k][axis] != stride) return false;
    }
    return true;
  }

  bool can_join_rows() const {
    bool can = walk_.ndim == 2 && is_flat(0, bytes_[0]);
    for (int k = 1; can && k < N; ++k) {
      can = is_flat(k, walk_.strides[k][0]) || walk_.strides[k][1] == 0;
    }
    return can;
  }

  /// A CPU gathers from a transposed input more slowly than it copies one.
  bool is_worth_turning(int k) const {
    return walk_.ndim == 2 && walk_.strides[k][1] == bytes_[k] &&
           std::abs(walk_.strides[k][0]) > bytes_[k] &&
           lesser(walk_.shape[0], walk_.shape[1]) >= 2 * TurnSquares<char>::side;
  }

  Tensor make_buffer(int k, std::int64_t count) const {
    return empty({count * bytes_[k]}, DType::uint8, stream_.device());
  }

  void move(int k, std::int64_t first, std::int64_t count, const Tensor& buffer) const {
    Walk<1> operand{walk_.count, walk_.ndim, {}, {walk_.data[k]}, {}};
    std::copy_n(walk_.shape, walk_.ndim, operand.shape);
    std::copy_n(walk_.strides[k], walk_.ndim, operand.strides[0]);
    visit_word(bytes_[k], [&]<class W>() {
      launch(stream_, count,
             MoveRange<W>{Locator(operand), first, static_cast<W*>(buffer.data()), k > 0});
    });
  }

  /// Many short rows, as in [N, 3] + [3], become a few long ones. An input that is one row is laid
  /// out many times over.
  void join_rows() const {
    Walk<N> part = walk_;
    const std::int64_t columns = joined_rows * walk_.shape[0];
    Tensor buffers[N];
    for (int k = 0; k < N; ++k) {
      part.strides[k][1] *= joined_rows;
      if (is_flat(k, walk_.strides[k][0])) continue;
      buffers[k] = make_buffer(k, columns);
      move(k, 0, columns, buffers[k]);
      part.data[k] = static_cast<char*>(buffers[k].data());
      part.strides[k][0] = bytes_[k];
    }
    part.shape[0] = columns;
    part.shape[1] = walk_.count / columns;
    part.count = columns * part.shape[1];
    visit_(part);

    for (int k = 0; k < N; ++k) part.data[k] += part.shape[1] * part.strides[k][1];
    part.ndim = 1;
    part.count = part.shape[0] = walk_.count % columns;
    if (part.count > 0) visit_(part);
  }

  void turn_bands() const {
    constexpr int side = TurnSquares<char>::side;
    const std::int64_t columns = walk_.shape[0];
    const std::int64_t band = round_up(ceil_div(buffer_elements / 4, columns), side);
    Walk<N> part = walk_;
    Tensor buffers[N];
    for (std::int64_t top = 0; top < walk_.shape[1]; top += band) {
      const std::int64_t rows = part.shape[1] = lesser(band, walk_.shape[1] - top);
      part.count = rows * columns;
      for (int k = 0; k < N; ++k) {
        part.data[k] = walk_.data[k] + top * walk_.strides[k][1];
        if (k == 0 || !is_worth_turning(k)) continue;
        if (top == 0) buffers[k] = make_buffer(k, part.count);
        visit_word(bytes_[k], [&]<class W>() {
          launch_blocks(stream_, ceil_div(rows, side) * ceil_div(columns, side),
                        TurnSquares<W>{reinterpret_cast<const W*>(part.data[k]),
                                       walk_.strides[k][0] / bytes_[k],
                                       static_cast<W*>(buffers[k].data()), rows, columns});
        });
        part.data[k] = static_cast<char*>(buffers[k].data());
        part.strides[k][0] = bytes_[k];
        part.strides[k][1] = columns * bytes_[k];
      }
      visit_(part);
    }
  }

  void pass_through_buffers() const {
    Walk<N> part{};
    part.ndim = 1;
    Tensor buffers[N];
    for (int k = 0; k < N; ++k) {
      part.strides[k][0] = k > 0 ? walk_.strides[k][0] : bytes_[0];
      if (is_flat(k, part.strides[k][0])) continue;
      buffers[k] = make_buffer(k, lesser(buffer_elements, walk_.count));
      part.strides[k][0] = bytes_[k];
    }
    for (std::int64_t first = 0; first < walk_.count; first += buffer_elements) {
      part.count = part.shape[0] = lesser(buffer_elements, walk_.count - first);
      for (int k = 0; k < N; ++k) {
        const bool is_buffered = buffers[k].size() > 0;
        part.data[k] = is_buffered ? static_cast<char*>(buffers[k].data())
                                   : walk_.data[k] + first * part.strides[k][0];
        if (is_buffered && k > 0) move(k, first, part.count, buffers[k]);
      }
      visit_(part);
      if (buffers[0].size() > 0) move(0, first, part.count, buffers[0]);
    }
  }

  const Stream& stream_;
  Walk<N> walk_;
  std::array<int, N> bytes_;
  Visit visit_;
};

}  // namespace pumice::detail::sycl_target
