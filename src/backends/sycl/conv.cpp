// Chooses and launches a kernel for either contraction.

#include <algorithm>

#include "backends/sycl/conv/gradient_blocks.hpp"
#include "backends/sycl/conv/gradient_tiles.hpp"
#include "backends/sycl/conv/group_tiles.hpp"
#include "backends/sycl/conv/item_blocks.hpp"

namespace pumice::detail::sycl_target {
namespace {

/// Calls `visit.operator()<Tile>(name)` for each GPU kernel. The last is for the smallest devices.
template <class T, class Job, class Visit>
void for_each_tile(const Visit& visit) {
  constexpr bool is_single = std::is_same_v<T, float>;
  if constexpr (std::is_same_v<Job, ConvJob>) {
    if constexpr (is_single) {
      visit.template operator()<GroupTile<T, 128, 32, 32>>("tiles-128x32");
      visit.template operator()<GroupTile<T, 64, 128, 64>>("tiles-64x128");
    }
    visit.template operator()<GroupTile<T, 64, 64, 32>>("tiles-64x64");
    visit.template operator()<GroupTile<T, 32, 32, 16>>("tiles-small");
  } else {
    if constexpr (is_single) {
      visit.template operator()<GradientTile<T, 64, 8, 4, 32>>("tiles-64");
      visit.template operator()<GradientTile<T, 32, 4, 8, 64>>("tiles-32");
    } else {
      visit.template operator()<GradientTile<T, 64, 4, 1, 16>>("tiles-64");
    }
    visit.template operator()<GradientTile<T, 32, 4, 2, 16>>("tiles-small");
  }
}

constexpr std::int64_t blocks_id = -1;

template <class T, class Job>
ConvVariant blocks_variant(const DeviceInfo& info, const ConvProblem& problem) {
  ConvVariant variant{"item-blocks", blocks_id, {cpu_lanes<T>, 1}};
  if constexpr (std::is_same_v<Job, FilterGradientJob>) {
    variant.chunk = GradientBlocks<T>::chunk;
    variant.splits = problem.taps + 8 * info.compute_units;
  }
  return variant;
}

/// Only its order matters: a tile's products and loads, times the turns that a compute unit takes.
template <class Tile>
std::int64_t estimated_time(const DeviceInfo& info, const ConvProblem& problem) {
  const std::int64_t tiles = Tile::count(problem);
  const bool is_shared_out = problem.contraction == Contraction::filter_gradient;
  return (is_shared_out ? tiles : ceil_div(tiles, info.compute_units)) *
         (Tile::rows * Tile::columns + 24 * (Tile::rows + Tile::columns));
}

template <class T, class Job>
std::vector<ConvVariant> variants_as(const DeviceInfo& info, const ConvProblem& problem) {
  const GroupLimits limits(sycl_queue(current_stream(info.device)).get_device());
  std::vector<ConvVariant> variants;
  std::int64_t next_id = 0;
  std::int64_t least = 0;
  for_each_tile<T, Job>([&]<class Tile>(const char* name) {
    ConvVariant variant{name, next_id++, Tile::layout, true};
    if (!limits.allow<Tile>()) return;
    if constexpr (std::is_same_v<Job, FilterGradientJob>) {
      variant.chunk = Tile::chunk;
      variant.splits =
          problem.taps + static_cast<int>(4 * info.compute_units / Tile::count(problem));
    }
    variants.push_back(variant);
    const std::int64_t time = estimated_time<Tile>(info, problem);
    if (variants.size() > 1 && time >= least) return;
    least = time;
    std::swap(variants.front(), variants.back());
  });
  // A GPU has too little private memory for the blocks.
  if (!info.is_gpu) variants.insert(variants.begin(), blocks_variant<T, Job>(info, problem));
  return variants;
}

template <class Job>
std::vector<ConvVariant> variants_for(int device, const ConvProblem& problem) {
  const DeviceInfo& info = device_info(Device(DeviceKind::sycl, device));
  if (problem.dtype == DType::float32) return variants_as<float, Job>(info, problem);
  if (problem.dtype != DType::float64 || !info.has_float64) return {};
  return variants_as<double, Job>(info, problem);
}

template <class T, template <class> class Blocks, class Job>
void submit_as(const Stream& stream, const Job& job) {
  if (job.variant.id == blocks_id) return Blocks<T>::submit(stream, job);
  std::int64_t next_id = 0;
  for_each_tile<T, Job>([&]<class Tile>(const char* /*name*/) {
    if (next_id++ == job.variant.id) Tile::submit(stream, job);
  });
}

template <template <class> class Blocks, class Job>
void submit_variant(const Stream& stream, const Job& job) {
  visit_one_of<float, double>(job.problem.dtype,
                              [&]<class T>() { submit_as<T, Blocks>(stream, job); });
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
