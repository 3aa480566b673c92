#include "backends/gpu/reduce_lanes.hpp"

namespace pumice::detail::cuda_target {
namespace {

template <class T, class Reducer>
struct ReducePass : LanePass<T, Reducer> {
  using Base = LanePass<T, Reducer>;
  using Base::plan;
  using Base::reducer;
  using typename Base::State;
  using typename Base::Value;

  void submit(const Stream& stream, const AxisSplit& lines) const {
    launch(stream, this->items(lines), *this);
  }

  __device__ void operator()(std::int64_t item) const {
    this->run(item, true, [&](State state) {
      return plan.meeting == Meeting::all ? join_lanes(state) : join_warps(state);
    });
  }

  __device__ State join_lanes(State state) const {
    static_assert(cuda_block_size == 1 << group_lane_bits);
    state = join_in_warp(state, lesser(1 << plan.lane_bits, int{most_lanes}));
    if (plan.lane_bits < group_lane_bits) return state;
    constexpr int warps = 1 << group_team_bits;
    __shared__ State of_warp[warps];
    if (threadIdx.x % most_lanes == 0) of_warp[threadIdx.x / most_lanes] = state;
    __syncthreads();
    return threadIdx.x < warps ? join_in_warp(of_warp[threadIdx.x], warps) : state;
  }

  __device__ State join_warps(State state) const {
    __shared__ State of_thread[cuda_block_size];
    of_thread[threadIdx.x] = state;
    __syncthreads();
    for (int warp = 1; threadIdx.x < most_lanes && warp < 1 << group_team_bits; ++warp) {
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
