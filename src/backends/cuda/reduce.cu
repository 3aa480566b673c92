// A pass splits each line into chunks and each chunk among a few interleaved lanes, so that
// neighbouring threads read neighbouring elements. Passes repeat until one value is left.

#include <pumice/kernel/walk.hpp>

#include "backends/gpu/reduce.hpp"
#include "core/device_code.hpp"
#include "core/integer_math.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cuda_target {
namespace {

constexpr int most_lanes = 32;
constexpr int batch = 16;
constexpr int steps_per_lane = 64;
constexpr int block_lane_bits = 8;
constexpr int block_warp_bits = 3;

/// Which of a chunk's lanes join their values within a pass.
enum class Meeting : std::uint8_t {
  none,
  /// All of them, which are neighbours in a block.
  all,
  /// Those that differ in their top bits alone, which number the warps of a block.
  warps,
};

struct Plan {
  std::int64_t length;
  Divisor inner;
  Divisor chunks;
  int steps;
  int lane_bits;
  Meeting meeting;

  std::int64_t values_per_line() const {
    if (meeting == Meeting::all) return chunks.value();
    return chunks.value() << (meeting == Meeting::warps ? lane_bits - block_warp_bits : lane_bits);
  }
};

Plan plan_pass(const AxisSplit& lines) {
  const auto plan = [&](int steps, int bits, Meeting meeting) {
    const std::int64_t chunks = ceil_div(lines.length, std::int64_t{steps} << bits);
    return Plan{lines.length, Divisor(lines.inner), Divisor(chunks), steps, bits, meeting};
  };
  const bool meet = lines.inner == 1;
  if (meet && lines.length > std::int64_t{steps_per_lane} * most_lanes) {
    return plan(steps_per_lane, block_lane_bits, Meeting::all);
  }
  int bits = 0;
  if (!meet) {
    // With these bits, the columns of neighbouring rows fill whole warps.
    while ((lines.inner << bits) % most_lanes != 0) ++bits;
    if (lines.length > steps_per_lane << bits) {
      return plan(steps_per_lane / 2, bits + block_warp_bits, Meeting::warps);
    }
    bits = 0;
  }
  if (meet || lines.length > steps_per_lane) {
    while ((lines.inner << bits) < most_lanes && (16 << bits) <= lines.length) ++bits;
  }
  return plan(steps_per_lane, bits, meet ? Meeting::all : Meeting::none);
}

template <class T, class Reducer>
struct ReducePass {
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  Plan plan;
  Reducer reducer;
  const T* source;
  const std::int64_t* source_positions;  ///< Null in the first pass.
  Value* values = nullptr;               ///< Null in the last pass of a search.
  std::int64_t* positions = nullptr;

  static Plan plan_for(const Stream& /*stream*/, const AxisSplit& lines) {
    return plan_pass(lines);
  }
  void submit(const Stream& stream, const AxisSplit& lines) const {
    launch(stream, lines.outer * lines.inner * plan.chunks.value() << plan.lane_bits, *this);
  }

  __device__ void operator()(std::int64_t item) const {
    const int lanes = 1 << plan.lane_bits;
    const Meeting meeting = plan.meeting;
    int warp = 0;
    int near_bits = plan.lane_bits;
    if (meeting == Meeting::warps) {
      warp = static_cast<int>(item & ((1 << block_lane_bits) - 1)) / most_lanes;
      item = (item >> block_lane_bits) * most_lanes + (item & (most_lanes - 1));
      near_bits -= block_warp_bits;
    }
    std::int64_t rest = item;
    const std::int64_t column = plan.inner.peel(rest);
    const int lane = warp << near_bits | (static_cast<int>(rest) & ((1 << near_bits) - 1));
    rest >>= near_bits;
    const std::int64_t first = plan.chunks.peel(rest) * plan.steps * lanes + lane;
    const std::int64_t start = (rest * plan.length + first) * plan.inner.value() + column;
    const auto steps = static_cast<int>(
        lesser<std::int64_t>((plan.length - first + lanes - 1) >> plan.lane_bits, plan.steps));

    State state = reduce_lane(start, first, steps);
    if (meeting == Meeting::all) {
      state = join_lanes(state);
      if (lane != 0) return;
      item >>= plan.lane_bits;
    } else if (meeting == Meeting::warps) {
      state = join_warps(state);
      if (warp != 0) return;
    }
    if constexpr (Reducer::has_positions) {
      if (values != nullptr) values[item] = state.value;
      positions[item] = state.position;
    } else {
      values[item] = state;
    }
  }

  /// A batch's loads are all in flight at once, and are joined as a tree.
  __device__ State reduce_lane(std::int64_t start, std::int64_t first, int steps) const {
    const std::int64_t stride = plan.inner.value() << plan.lane_bits;
    State state = reducer.nothing();
    PUMICE_KEEP_ROLLED
    for (int done = 0; done < steps; done += batch) {
      State tree[batch];
      // Later passes have few warps, so each test of the end adds to their time.
      if (done + batch <= steps) {
        PUMICE_UNROLL
        for (int i = 0; i < batch; ++i, start += stride) {
          tree[i] = load(start, first + ((done + i) << plan.lane_bits));
        }
      } else {
        PUMICE_UNROLL
        for (int i = 0; i < batch; ++i, start += stride) {
          const int step = done + i;
          tree[i] =
              step < steps ? load(start, first + (step << plan.lane_bits)) : reducer.nothing();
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

  __device__ State load(std::int64_t at, [[maybe_unused]] std::int64_t position) const {
    const auto value = static_cast<Value>(static_cast<Computed<T>>(source[at]));
    if constexpr (Reducer::has_positions) {
      return {value, source_positions != nullptr ? source_positions[at] : position};
    } else {
      return value;
    }
  }

  __device__ State join_lanes(State state) const {
    static_assert(cuda_block_size == 1 << block_lane_bits);
    state = join_in_warp(state, lesser(1 << plan.lane_bits, int{most_lanes}));
    if (plan.lane_bits < block_lane_bits) return state;
    constexpr int warps = 1 << block_warp_bits;
    __shared__ State of_warp[warps];
    if (threadIdx.x % most_lanes == 0) of_warp[threadIdx.x / most_lanes] = state;
    __syncthreads();
    return threadIdx.x < warps ? join_in_warp(of_warp[threadIdx.x], warps) : state;
  }

  __device__ State join_warps(State state) const {
    __shared__ State of_thread[cuda_block_size];
    of_thread[threadIdx.x] = state;
    __syncthreads();
    for (int warp = 1; threadIdx.x < most_lanes && warp < 1 << block_warp_bits; ++warp) {
      state = reducer.join(state, of_thread[warp * most_lanes + threadIdx.x]);
    }
    return state;
  }

  __device__ State join_in_warp(State state, int lanes) const {
    // Only this chunk's lanes take part, since the rest of the warp may be past the end.
    const unsigned team = ~0U >> (most_lanes - lanes) << (threadIdx.x % most_lanes & -lanes);
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      State other;
      if constexpr (Reducer::has_positions) {
        other = {static_cast<Value>(__shfl_xor_sync(team, +state.value, distance)),
                 __shfl_xor_sync(team, state.position, distance)};
      } else {
        other = static_cast<Value>(__shfl_xor_sync(team, +state, distance));
      }
      state = reducer.join(state, other);
    }
    return state;
  }
};

}  // namespace

void run(const Stream& stream, const ReduceJob& job) { reduce<ReducePass>(stream, job); }

}  // namespace pumice::detail::cuda_target
