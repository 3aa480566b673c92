#pragma once

// Reductions for CPU devices. A pass sees each line as rows of a few interleaved lanes, and a
// work-item joins one lane of a chunk of those rows. Neighbouring items so read neighbouring
// elements.

#include "backends/gpu/reduce.hpp"
#include "backends/sycl/grid.hpp"

namespace pumice::detail::sycl_target {

struct GridPlan {
  GridPlan() = default;
  explicit GridPlan(const AxisSplit& lines) : length(lines.length), inner(lines.inner) {
    // A CPU prefetches only a few rows that lie far apart.
    if (lines.inner >= 256) steps = 16;
    while (length > steps && lanes * lines.inner < 32 && grid_lanes * lanes <= length) lanes *= 2;
    width = lanes * lines.inner;
    chunks = Divisor(ceil_div(length, steps * lanes));
    const std::int64_t last_length = length - (chunks.value() - 1) * steps * lanes;
    last_steps = static_cast<int>(last_length / lanes);
    last_width = last_length % lanes * lines.inner;
  }

  std::int64_t values_per_line() const { return chunks.value() * lanes; }

  std::int64_t length = 0;
  Divisor inner;
  Divisor chunks;
  int steps = 64;
  int lanes = 1;
  std::int64_t width = 0;
  /// A line's last chunk has this many whole rows, and then one of this width.
  int last_steps = 0;
  std::int64_t last_width = 0;
};

template <class T, class Reducer>
struct GridPass {
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  GridPlan plan;
  Reducer reducer;
  const T* source;
  const std::int64_t* source_positions;  ///< Null in the first pass.
  Value* values = nullptr;               ///< Null in the last pass of a search.
  std::int64_t* positions = nullptr;

  static GridPlan plan_for(const AxisSplit& lines) { return GridPlan(lines); }
  void submit(const Stream& stream, const AxisSplit& lines) const {
    launch_grid(stream, lines.outer * plan.chunks.value(), plan.width, *this);
  }

  PUMICE_IN_KERNEL void operator()(std::int64_t row, std::int64_t column) const {
    std::int64_t line = row;
    const std::int64_t chunk = plan.chunks.peel(line);
    const std::int64_t first = chunk * plan.steps * plan.lanes;
    const std::int64_t start = (line * plan.length + first) * plan.inner.value();
    const std::int64_t first_position = first + plan.inner.quotient(column);
    const auto load = [&](std::int64_t step) PUMICE_IN_KERNEL -> State {
      const std::int64_t at = start + step * plan.width + column;
      const auto value = static_cast<Value>(static_cast<Computed<T>>(source[at]));
      if constexpr (Reducer::has_positions) {
        if (source_positions != nullptr) return {value, source_positions[at]};
        return {value, first_position + step * plan.lanes};
      } else {
        return value;
      }
    };
    const auto join_four = [&](std::int64_t step) PUMICE_IN_KERNEL {
      return reducer.join(reducer.join(load(step), load(step + 1)),
                          reducer.join(load(step + 2), load(step + 3)));
    };

    const bool is_last = chunk + 1 == plan.chunks.value();
    const int steps = is_last ? plan.last_steps : plan.steps;
    State state = reducer.nothing();
    int step = 0;
    for (; step + 8 <= steps; step += 8) {
      state = reducer.join(state, reducer.join(join_four(step), join_four(step + 4)));
    }
    for (; step < steps; ++step) state = reducer.join(state, load(step));
    if (is_last && column < plan.last_width) state = reducer.join(state, load(steps));

    const std::int64_t at = row * plan.width + column;
    if constexpr (Reducer::has_positions) {
      if (values != nullptr) values[at] = state.value;
      positions[at] = state.position;
    } else {
      values[at] = state;
    }
  }
};

}  // namespace pumice::detail::sycl_target
