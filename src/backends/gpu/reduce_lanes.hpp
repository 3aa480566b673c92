#pragma once

// A pass of a reduction on a GPU splits each line into chunks, and each chunk among a few
// interleaved lanes, so that neighbouring items read neighbouring elements.

#include <pumice/kernel/walk.hpp>

#include "backends/gpu/reduce.hpp"
#include "core/device_code.hpp"
#include "core/integer_math.hpp"

namespace pumice::detail::PUMICE_TARGET {

inline constexpr int most_lanes = 32;
inline constexpr int steps_per_lane = 64;
inline constexpr int group_lane_bits = 8;
inline constexpr int group_team_bits = 3;

/// Which of a chunk's lanes join their values within a pass.
enum class Meeting : std::uint8_t {
  none,
  /// All of them, which are neighbours in a group.
  all,
  /// Those that differ in their top bits alone, which number the teams of 32 in a group.
  teams,
};

struct LanePlan {
  std::int64_t length;
  Divisor inner;
  Divisor chunks;
  int steps;
  int lane_bits;
  Meeting meeting;

  std::int64_t values_per_line() const {
    if (meeting == Meeting::all) return chunks.value();
    return chunks.value() << (meeting == Meeting::teams ? lane_bits - group_team_bits : lane_bits);
  }
};

inline LanePlan plan_lanes(const AxisSplit& lines) {
  const auto plan = [&](int steps, int bits, Meeting meeting) {
    const std::int64_t chunks = ceil_div(lines.length, std::int64_t{steps} << bits);
    return LanePlan{lines.length, Divisor(lines.inner), Divisor(chunks), steps, bits, meeting};
  };
  const bool meet = lines.inner == 1;
  if (meet && lines.length > std::int64_t{steps_per_lane} * most_lanes) {
    return plan(steps_per_lane, group_lane_bits, Meeting::all);
  }
  int bits = 0;
  if (!meet) {
    // With these bits, the columns of neighbouring rows fill whole teams.
    while ((lines.inner << bits) % most_lanes != 0) ++bits;
    if (lines.length > steps_per_lane << bits) {
      return plan(steps_per_lane / 2, bits + group_team_bits, Meeting::teams);
    }
    bits = 0;
  }
  if (meet || lines.length > steps_per_lane) {
    while ((lines.inner << bits) < most_lanes && (16 << bits) <= lines.length) ++bits;
  }
  return plan(steps_per_lane, bits, meet ? Meeting::all : Meeting::none);
}

template <class T, class Reducer>
struct LanePass {
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;
  /// Positions take many registers, which would leave room for few items.
  static constexpr int batch = Reducer::has_positions ? 4 : 16;

  LanePlan plan;
  Reducer reducer;
  const T* source;
  const std::int64_t* source_positions;  ///< Null in the first pass.
  Value* values = nullptr;               ///< Null in the last pass of a search.
  std::int64_t* positions = nullptr;

  static LanePlan plan_for(const AxisSplit& lines) { return plan_lanes(lines); }

  std::int64_t items(const AxisSplit& lines) const {
    return lines.outer * lines.inner * plan.chunks.value() << plan.lane_bits;
  }

  /// `meet(state)` joins the lanes that the plan says. An item past the end only takes part in
  /// that.
  template <class Meet>
  PUMICE_HD PUMICE_IN_KERNEL void run(std::int64_t item, bool exists, const Meet& meet) const {
    const int lanes = 1 << plan.lane_bits;
    int team = 0;
    int near_bits = plan.lane_bits;
    if (plan.meeting == Meeting::teams) {
      team = static_cast<int>(item & ((1 << group_lane_bits) - 1)) / most_lanes;
      item = (item >> group_lane_bits) * most_lanes + (item & (most_lanes - 1));
      near_bits -= group_team_bits;
    }
    std::int64_t rest = item;
    const std::int64_t column = plan.inner.peel(rest);
    const int lane = team << near_bits | (static_cast<int>(rest) & ((1 << near_bits) - 1));
    rest >>= near_bits;
    const std::int64_t first = plan.chunks.peel(rest) * plan.steps * lanes + lane;
    const std::int64_t start = (rest * plan.length + first) * plan.inner.value() + column;
    const auto steps = static_cast<int>(
        lesser<std::int64_t>((plan.length - first + lanes - 1) >> plan.lane_bits, plan.steps));

    State state = reduce_lane(start, first, exists ? steps : 0);
    if (plan.meeting != Meeting::none) state = meet(state);
    if (!exists || team != 0 || (plan.meeting == Meeting::all && lane != 0)) return;
    if (plan.meeting == Meeting::all) item >>= plan.lane_bits;
    if constexpr (Reducer::has_positions) {
      if (values != nullptr) values[item] = state.value;
      positions[item] = state.position;
    } else {
      values[item] = state;
    }
  }

  /// A batch's loads are all in flight at once, and are joined as a tree.
  PUMICE_HD PUMICE_IN_KERNEL State reduce_lane(std::int64_t start,
                                               [[maybe_unused]] std::int64_t first,
                                               int steps) const {
    if constexpr (Reducer::has_positions) {
      if (source_positions == nullptr) return search_lane(start, first, steps);
    }
    const std::int64_t stride = plan.inner.value() << plan.lane_bits;
    State state = reducer.nothing();
    PUMICE_KEEP_ROLLED
    for (int done = 0; done < steps; done += batch) {
      State tree[batch];
      // Later passes have few warps, so each test of the end adds to their time.
      if (done + batch <= steps) {
        PUMICE_UNROLL
        for (int i = 0; i < batch; ++i, start += stride) {
          tree[i] = load(start);
        }
      } else {
        PUMICE_UNROLL
        for (int i = 0; i < batch; ++i, start += stride) {
          tree[i] = done + i < steps ? load(start) : reducer.nothing();
        }
      }
      PUMICE_UNROLL
      for (int i = 0; i < batch - 1; ++i) {
        // Each level's results follow the last one's, over the values that it has used up.
        tree[i] = reducer.join(tree[2 * i % batch], tree[(2 * i + 1) % batch]);
      }
      state = reducer.join(state, tree[batch - 2]);
    }
    return state;
  }

  /// The first pass of a search meets positions in order, so it compares values alone.
  PUMICE_HD PUMICE_IN_KERNEL State search_lane(std::int64_t start, std::int64_t first,
                                               int steps) const {
    const std::int64_t stride = plan.inner.value() << plan.lane_bits;
    constexpr int loads = 8;
    const State nothing = reducer.nothing();
    Value best = nothing.value;
    int best_step = 0;
    PUMICE_KEEP_ROLLED
    for (int done = 0; done < steps; done += loads) {
      Value loaded[loads];
      PUMICE_UNROLL
      for (int i = 0; i < loads; ++i, start += stride) {
        loaded[i] = done + i < steps ? static_cast<Value>(source[start]) : nothing.value;
      }
      PUMICE_UNROLL
      for (int i = 0; i < loads; ++i) {
        const bool wins = reducer.replaces(loaded[i], best);
        best = wins ? loaded[i] : best;
        best_step = wins ? done + i : best_step;
      }
    }
    return {best, steps > 0 ? first + (best_step << plan.lane_bits) : nothing.position};
  }

  PUMICE_HD PUMICE_IN_KERNEL State load(std::int64_t at) const {
    const auto value = static_cast<Value>(static_cast<Computed<T>>(source[at]));
    if constexpr (Reducer::has_positions) {
      return {value, source_positions[at]};
    } else {
      return value;
    }
  }
};

}  // namespace pumice::detail::PUMICE_TARGET
