#pragma once

#include <pumice/tensor.hpp>

#include "backends/sycl/tiles/launch.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/primitives.hpp"

namespace pumice::detail::sycl_target {

struct ScanWork {
  PrefixSumJob job;
  /// For each tile but the last: its sum, or if `are_running`, that up to its end.
  std::int32_t* totals;
  bool are_running;
};

/// A prefix sum for GPUs. A first pass finds each tile's total, and a second one writes the sums.
template <bool Writes>
class ScanTile {
  static constexpr int item_values = 15;

 public:
  static constexpr int items = 256;
  static constexpr int size = items * item_values;
  struct Local {
    std::int32_t values[Writes ? size : 1];
  };

  ScanTile(const ScanWork& work, sycl::nd_item<1> item) : work_(work), group_(item.get_group()) {}

  PUMICE_IN_KERNEL void run(Local& local) const {
    const auto id = static_cast<int>(group_.get_local_id(0));
    const auto tile = static_cast<std::int64_t>(group_.get_group_id(0));
    std::int32_t* values = work_.job.values + tile * size;
    const auto count = static_cast<int>(lesser<std::int64_t>(size, work_.job.count - tile * size));
    std::int32_t sum = 0;
#pragma unroll
    for (int i = 0; i < item_values; ++i) {
      const std::int32_t value = i * items + id < count ? values[i * items + id] : 0;
      if constexpr (Writes) local.values[i * items + id] = value;
      if constexpr (!Writes) sum += value;
    }
    if constexpr (!Writes) {
      sum = sycl::reduce_over_group(group_, sum, sycl::plus<>());
      if (id == 0) work_.totals[tile] = sum;
    } else {
      const std::int32_t before = total_before(tile, id);
      sycl::group_barrier(group_);
      // An odd length keeps the items' runs on different banks.
      std::int32_t* own = local.values + id * item_values;
#pragma unroll
      for (int i = 0; i < item_values; ++i) sum += own[i];
      sum = before + sycl::exclusive_scan_over_group(group_, sum, sycl::plus<>());
#pragma unroll
      for (int i = 0; i < item_values; ++i) own[i] = sum += own[i];
      sycl::group_barrier(group_);
      for (int i = id; i < count; i += items) values[i] = local.values[i];
    }
  }

 private:
  PUMICE_IN_KERNEL std::int32_t total_before(std::int64_t tile, int id) const {
    if (work_.are_running) return tile > 0 ? work_.totals[tile - 1] : 0;
    std::int32_t sum = 0;
    for (int i = id; i < tile; i += items) sum += work_.totals[i];
    return sycl::reduce_over_group(group_, sum, sycl::plus<>());
  }

  const ScanWork& work_;
  sycl::group<1> group_;
};

inline void sum_prefixes_in_groups(const Stream& stream, const PrefixSumJob& job) {
  // With fewer tiles, each adds up those before it, which saves a launch.
  constexpr std::int64_t many_tiles = 2048;
  if (job.count == 0) return;
  const std::int64_t tiles = ceil_div(job.count, ScanTile<true>::size);
  const Tensor totals = empty({tiles - 1}, DType::int32, stream.device());
  const ScanWork work{job, totals.data<std::int32_t>(), tiles > many_tiles};
  launch_tiles<ScanTile<false>>(stream, tiles - 1, work);
  if (work.are_running) sum_prefixes_in_groups(stream, {work.totals, tiles - 1});
  launch_tiles<ScanTile<true>>(stream, tiles, work);
}

}  // namespace pumice::detail::sycl_target
