#include "backends/sycl/primitives/group_scan.hpp"
#include "backends/sycl/primitives/group_sort.hpp"
#include "kernels/primitives/prefix_sum.hpp"
#include "kernels/primitives/radix_sort.hpp"

namespace pumice::detail::sycl_target {
namespace {

/// The sort's tile is the largest, and its scan takes a little more local memory.
bool suits_groups(const Stream& stream) {
  const DeviceTraits& device = device_traits(stream.device());
  return device.is_gpu && device.local_bytes > sizeof(MoveTile<std::uint32_t>::Local);
}

}  // namespace

void run(const Stream& stream, const PrefixSumJob& job) {
  if (!suits_groups(stream)) return sum_prefixes_in_chunks(stream, job);
  sum_prefixes_in_groups(stream, job);
}

void run(const Stream& stream, const SortPairsJob& job) {
  if (!suits_groups(stream)) return sort_in_chunks(stream, job);
  if (job.count == 0) return;
  if (job.key_bytes == 4) return sort_in_groups<std::uint32_t>(stream, job);
  sort_in_groups<std::uint64_t>(stream, job);
}

}  // namespace pumice::detail::sycl_target
