#include "backends/gpu/channel_rows.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/neighbors.hpp"

namespace pumice::detail::sycl_target {
namespace {

struct GroupLanes {
  sycl::nd_item<1> item;
  float* room;

  PUMICE_IN_KERNEL float sum(float value, int lane_bits) const {
    return join_neighbors(item, room, value, 0, lane_bits, sycl::plus<>());
  }
  static float inverse_root(float x) { return sycl::rsqrt(x); }
  static float gelu(float x) { return activate({Activation::Kind::gelu}, x); }
};

template <class Rows>
struct ChannelTile {
  static constexpr int items = 256;
  struct Local {
    float room[items];
  };

  const Rows& rows;
  sycl::nd_item<1> item;

  PUMICE_IN_KERNEL void run(Local& local) const {
    rows.run(static_cast<std::int64_t>(item.get_global_id(0)), GroupLanes{item, local.room});
  }
};

}  // namespace

void run(const Stream& stream, const ChannelsJob& job) {
  if (!device_traits(stream.device()).is_gpu) return run_plain_channel_layers(stream, job);
  run_channel_layers(stream, job, [&]<class Rows>(std::int64_t items, const Rows& rows) {
    launch_tiles<ChannelTile<Rows>>(stream, ceil_div(items, ChannelTile<Rows>::items), rows);
  });
}

}  // namespace pumice::detail::sycl_target
