#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include <pumice/tensor.hpp>

#include "backends/cuda/grid_sort.cuh"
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

__global__ void __launch_bounds__(GridSort::threads)
    sort_in_grid(const __grid_constant__ GridSort sort) {
  sort.run();
}

/// False if the job does not suit it.
bool try_grid_sort(const Stream& stream, const SortPairsJob& job) {
  const int multiprocessors = device_info(stream.device()).compute_units;
  const auto items =
      static_cast<int>(ceil_div(std::int64_t{job.count}, multiprocessors * GridSort::threads));
  if (job.key_bytes != 4 || job.bits == 0 || items > GridSort::most_items) return false;
  const int blocks = ceil_div(job.count, items * GridSort::threads);
  const Tensor counts = empty({blocks, GridSort::threads}, DType::uint16, stream.device());
  GridSort sort{job, items, counts.data<std::uint16_t>()};
  void* arguments[] = {&sort};
  const CudaDeviceScope scope(stream);
  const cudaError_t status = cudaLaunchCooperativeKernel(
      reinterpret_cast<const void*>(sort_in_grid), static_cast<unsigned>(blocks), GridSort::threads,
      arguments, 0, cuda_stream(stream));
  // A GPU that is shared out may have fewer multiprocessors than it reports.
  if (status == cudaErrorCooperativeLaunchTooLarge || status == cudaErrorNotSupported) {
    cudaGetLastError();
    return false;
  }
  check_cuda(status, "sort");
  return true;
}

}  // namespace

void run(const Stream& stream, const SortPairsJob& job) {
  if (job.count == 0 || try_grid_sort(stream, job)) return;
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
