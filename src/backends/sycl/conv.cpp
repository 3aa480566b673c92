// Chooses and launches a kernel for either contraction.

#include "backends/sycl/conv/gradient_blocks.hpp"
#include "backends/sycl/conv/gradient_tiles.hpp"
#include "backends/sycl/conv/group_tiles.hpp"
#include "backends/sycl/conv/item_blocks.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::sycl_target {
namespace {

enum KernelId { group_tiles, item_blocks };

template <class T>
std::vector<ConvVariant> variants_as(const DeviceInfo& info, const ConvProblem& problem) {
  ConvVariant tiles{"group-tiles", group_tiles, {GroupTiles<T>::panel, 1}, true};
  ConvVariant blocks{"item-blocks", item_blocks, {ItemBlocks<T>::panel, 1}, false};
  if (problem.contraction == Contraction::filter_gradient) {
    constexpr int side = GradientTiles<T>::side;
    tiles.chunk = GradientTiles<T>::chunk;
    tiles.shares = problem.taps + 8 * info.compute_units / ceil_div(problem.in_channels, side) /
                                      ceil_div(problem.out_channels, side);
    blocks.chunk = GradientBlocks<T>::chunk;
    blocks.shares = problem.taps + 8 * info.compute_units;
  }
  // A GPU has too little private memory for the blocks.
  if (info.is_gpu) return {tiles};
  return {blocks, tiles};
}

std::vector<ConvVariant> variants_for(int device, const ConvProblem& problem) {
  const DeviceInfo& info = device_info(Device(DeviceKind::sycl, device));
  if (problem.dtype == DType::float32) return variants_as<float>(info, problem);
  if (problem.dtype == DType::float64 && info.has_float64)
    return variants_as<double>(info, problem);
  return {};
}

template <template <class> class Tiles, template <class> class Blocks, class Job>
void launch_contraction(const Stream& stream, const Job& job) {
  const bool tiled = job.variant.id == group_tiles;
  const auto submit = job.problem.dtype == DType::float32
                          ? (tiled ? Tiles<float>::submit : Blocks<float>::submit)
                          : (tiled ? Tiles<double>::submit : Blocks<double>::submit);
  check_sycl("launch a convolution", [&] {
    sycl_queue(stream).submit([&](sycl::handler& commands) { submit(commands, job); });
  });
}

}  // namespace

std::vector<ConvVariant> list_conv_variants(int device, const ConvProblem& problem) {
  return variants_for(device, problem);
}

std::vector<ConvVariant> list_filter_gradient_variants(int device, const ConvProblem& problem) {
  return variants_for(device, problem);
}

void run(const Stream& stream, const ConvJob& job) {
  launch_contraction<GroupTiles, ItemBlocks>(stream, job);
}

void run(const Stream& stream, const FilterGradientJob& job) {
  launch_contraction<GradientTiles, GradientBlocks>(stream, job);
}

}  // namespace pumice::detail::sycl_target
