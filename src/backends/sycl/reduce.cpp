#include "backends/gpu/reduce_lanes.hpp"
#include "backends/sycl/reduce_grid.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/neighbors.hpp"

namespace pumice::detail::sycl_target {
namespace {

template <class T, class Reducer>
struct GroupPass : LanePass<T, Reducer> {
  using State = typename Reducer::State;

  struct Tile {
    static constexpr int items = 1 << group_lane_bits;
    struct Local {
      State room[items];
    };

    const GroupPass& pass;
    sycl::nd_item<1> item;

    PUMICE_IN_KERNEL void run(Local& local) const {
      const auto number = static_cast<std::int64_t>(item.get_global_id(0));
      const bool all_meet = pass.plan.meeting == Meeting::all;
      pass.run(number, number < pass.count, [&](State state) PUMICE_IN_KERNEL {
        return join_neighbors(item, local.room, state,
                              all_meet ? 0 : group_lane_bits - group_team_bits,
                              all_meet ? pass.plan.lane_bits : group_lane_bits,
                              [&](State a, State b) { return pass.reducer.join(a, b); });
      });
    }
  };

  std::int64_t count = 0;

  void submit(const Stream& stream, const AxisSplit& lines) {
    count = this->items(lines);
    launch_tiles<Tile>(stream, ceil_div(count, Tile::items), *this);
  }
};

}  // namespace

void run(const Stream& stream, const ReduceJob& job) {
  if constexpr (builds_spirv) {
    if (!device_traits(stream.device()).is_gpu) return reduce<GridPass>(stream, job);
  }
  reduce<GroupPass>(stream, job);
}

}  // namespace pumice::detail::sycl_target
