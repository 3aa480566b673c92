#pragma once

// A `Tile` is one work-item's part in a work-group's tile. It has `items` to a group, a `Local`
// type for the group's memory, and `run(local)`. It may have `sub_group_items`, if it needs
// sub-groups of that size, and `resident_groups`, to keep its registers few enough for so many.

#include "backends/sycl/device_traits.hpp"
#include "backends/sycl/vectors.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::sycl_target {

template <class Tile>
bool fits(const DeviceTraits& device) {
  return Tile::items <= device.most_items && sizeof(typename Tile::Local) <= device.local_bytes;
}

template <class Tile>
inline constexpr int resident_groups_of = 1;
template <class Tile>
  requires requires { Tile::resident_groups; }
inline constexpr int resident_groups_of<Tile> = Tile::resident_groups;

template <class Tile>
concept SizesSubGroups = Tile::sub_group_items > 0;

#ifdef __NVPTX__
#define PUMICE_GROUP_OF(Tile)                      \
  [[intel::max_work_group_size(1, 1, Tile::items), \
    intel::min_work_groups_per_cu(resident_groups_of<Tile>)]]
#else
#define PUMICE_GROUP_OF(Tile) [[sycl::reqd_work_group_size(Tile::items)]]
#endif

template <class Tile, class Work>
struct InTiles {
  Work work;
  sycl::local_accessor<typename Tile::Local> local;

  PUMICE_GROUP_OF(Tile) void operator()(sycl::nd_item<1> item) const {
    Tile{work, item}.run(local[0]);
  }
};

template <SizesSubGroups Tile, class Work>
struct InTiles<Tile, Work> {
  Work work;
  sycl::local_accessor<typename Tile::Local> local;

  PUMICE_GROUP_OF(Tile)
  [[sycl::reqd_sub_group_size(Tile::sub_group_items)]] void operator()(
      sycl::nd_item<1> item) const {
    if constexpr (Tile::is_for_this_target) Tile{work, item}.run(local[0]);
  }
};

#undef PUMICE_GROUP_OF

/// Runs `Tile(work, item)` in each item of `count` groups.
template <class Tile, class Work>
void launch_tiles(const Stream& stream, std::int64_t count, const Work& work) {
  if (count <= 0) return;
  const sycl::nd_range<1> range(static_cast<std::size_t>(count) * Tile::items, Tile::items);
  check_sycl("launch a kernel", [&] {
    sycl_queue(stream).submit([&](sycl::handler& handler) {
      handler.parallel_for(range, InTiles<Tile, Work>{work, {1, handler}});
    });
  });
}

}  // namespace pumice::detail::sycl_target
