#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include <pumice/tensor.hpp>

#include "core/jobs/primitives.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cuda_target {
namespace {

/// CUB's calling convention: once to size the scratch, once to run.
template <class Call>
void run_with_scratch(const Stream& stream, const char* action, const Call& call) {
  const CudaDeviceScope scope(stream);
  std::size_t bytes = 0;
  check_cuda(call(nullptr, bytes), action);
  const Tensor scratch = empty({static_cast<std::int64_t>(bytes)}, DType::uint8, stream.device());
  check_cuda(call(scratch.data(), bytes), action);
}

template <class Key>
void sort(const Stream& stream, const SortPairsJob& job) {
  run_with_scratch(stream, "sort", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(
        scratch, bytes, static_cast<const Key*>(job.keys), static_cast<Key*>(job.sorted_keys),
        job.values, job.sorted_values, job.count, 0, job.bits, cuda_stream(stream));
  });
}

}  // namespace

void run(const Stream& stream, const SortPairsJob& job) {
  if (job.count == 0) return;
  if (job.key_bytes == 4) {
    sort<std::uint32_t>(stream, job);
  } else {
    sort<std::uint64_t>(stream, job);
  }
}

void run(const Stream& stream, const PrefixSumJob& job) {
  if (job.count == 0) return;
  run_with_scratch(stream, "scan", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, job.values, job.values, job.count,
                                         cuda_stream(stream));
  });
}

}  // namespace pumice::detail::cuda_target
