// Chooses and launches a kernel for either contraction.

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "backends/sycl/conv/gradient_blocks.hpp"
#include "backends/sycl/conv/item_blocks.hpp"
#include "backends/sycl/conv/kernel_lists.hpp"

namespace pumice::detail::sycl_target {
namespace {

constexpr std::int64_t blocks_id = -1;

template <class Job>
const KernelList<Job>& kernels_for(Device device, const ConvProblem& problem) {
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<std::tuple<int, DType, bool>, KernelList<Job>>;
  const bool takes_units = itemsize(problem.dtype) == 2 || problem.allow_tf32;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] =
      known.try_emplace({device.index(), problem.dtype, takes_units}, device_traits(device));
  if (is_new && takes_units) offer_matrix_kernels(entry->second, problem.dtype);
  if (is_new) offer_plain_kernels(entry->second, problem.dtype);
  return entry->second;
}

std::int64_t tile_count(const TileKernel<ConvJob>& kernel, const ConvProblem& problem) {
  return ceil_div(problem.rows, kernel.rows) * ceil_div(problem.out_channels, kernel.columns);
}

/// For each split.
std::int64_t tile_count(const TileKernel<FilterGradientJob>& kernel, const ConvProblem& problem) {
  return std::int64_t{ceil_div(problem.in_channels, kernel.rows)} *
         ceil_div(problem.out_channels, kernel.columns);
}

/// Only its order matters: the turns that a core takes, times a tile's cost as fitted on an H100.
double estimated_time(const TileKernel<ConvJob>& kernel, const ConvProblem& problem, int cores) {
  const double turns = static_cast<double>(tile_count(kernel, problem)) / cores;
  const int area = kernel.rows * kernel.columns;
  const int edge = kernel.rows + kernel.columns;
  const double time = kernel.uses_units
                          ? (turns + 1.5) * (area + 85 * edge) * (kernel.depth + 8)
                          : 16 * (turns + 0.25) * (area + 10 * edge) * (kernel.depth + 1);
  return time * ceil_div(problem.in_channels, kernel.depth);
}

double estimated_time(const TileKernel<FilterGradientJob>& kernel, const ConvProblem& problem,
                      int /*cores*/) {
  const double area = kernel.rows * kernel.columns;
  const double edge = kernel.rows + kernel.columns;
  const double tile = kernel.uses_units ? edge + area / 128 : 4 * edge + area / 6;
  return static_cast<double>(tile_count(kernel, problem)) * tile;
}

ConvVariant describe(const TileKernel<ConvJob>& kernel, const ConvProblem& problem, int /*cores*/) {
  return {kernel.name.c_str(), 0, {kernel.columns, 16 / itemsize(problem.dtype)}, true};
}

ConvVariant describe(const TileKernel<FilterGradientJob>& kernel, const ConvProblem& problem,
                     int cores) {
  ConvVariant variant{kernel.name.c_str(), 0, {1, 16 / itemsize(problem.dtype)}, true};
  // Whole waves of groups, with enough splits to even out the taps.
  const std::int64_t tiles = tile_count(kernel, problem);
  const std::int64_t wave = std::int64_t{cores} * kernel.resident_groups;
  variant.splits = static_cast<int>(round_up(3 * problem.taps * tiles / 2, wave) / tiles);
  variant.chunk = kernel.depth;
  return variant;
}

ConvVariant blocks_variant(const DeviceTraits& device, const ConvProblem& problem) {
  ConvVariant variant{"item-blocks", blocks_id, {64 / itemsize(problem.dtype), 1}};
  if (problem.contraction == Contraction::filter_gradient) {
    variant.chunk = GradientBlocks<float>::chunk;
    variant.splits = problem.taps + 8 * device.cores;
  }
  return variant;
}

template <class Job>
std::vector<ConvVariant> variants_for(int index, const ConvProblem& problem) {
  const KernelList<Job>& list = kernels_for<Job>(Device(DeviceKind::sycl, index), problem);
  const DeviceTraits& device = list.device;
  if (problem.dtype == DType::float64 && !device.has_float64) return {};
  // A CPU reads each feature many times, so it is quicker to widen them all first.
  if (itemsize(problem.dtype) == 2 && !device.is_gpu) return {};
  std::vector<ConvVariant> variants;
  variants.reserve(list.kernels.size() + 1);
  double least = 0;
  for (std::int64_t id = 0; id < std::ssize(list.kernels); ++id) {
    const TileKernel<Job>& kernel = list.kernels[id];
    if (problem.has_chains && kernel.uses_units) continue;
    variants.push_back(describe(kernel, problem, device.cores));
    variants.back().id = id;
    const double time = estimated_time(kernel, problem, device.cores);
    if (variants.size() > 1 && time >= least) continue;
    least = time;
    std::swap(variants.front(), variants.back());
  }
  // A GPU has too little private memory for the blocks.
  if (!device.is_gpu) variants.insert(variants.begin(), blocks_variant(device, problem));
  return variants;
}

template <template <class> class Blocks, class Job>
void submit_variant(const Stream& stream, const Job& job) {
  if (job.variant.id != blocks_id) {
    return kernels_for<Job>(stream.device(), job.problem)
        .kernels[job.variant.id]
        .submit(stream, job);
  }
  if constexpr (builds_spirv) {
    visit_one_of<float, double>(job.problem.dtype,
                                [&]<class T>() { Blocks<T>::submit(stream, job); });
  }
}

}  // namespace

std::vector<ConvVariant> list_conv_variants(int device, const ConvProblem& problem) {
  return variants_for<ConvJob>(device, problem);
}

std::vector<ConvVariant> list_filter_gradient_variants(int device, const ConvProblem& problem) {
  return variants_for<FilterGradientJob>(device, problem);
}

void run(const Stream& stream, const ConvJob& job) { submit_variant<ItemBlocks>(stream, job); }

void run(const Stream& stream, const FilterGradientJob& job) {
  submit_variant<GradientBlocks>(stream, job);
}

}  // namespace pumice::detail::sycl_target
