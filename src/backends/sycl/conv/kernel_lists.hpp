#pragma once

// The kernels that a GPU can run for a contraction.

#include <string>
#include <vector>

#include "backends/sycl/tiles/launch.hpp"
#include "core/fail.hpp"
#include "core/jobs/conv.hpp"

namespace pumice::detail::sycl_target {

template <class Job>
struct TileKernel {
  std::string name;
  int rows;
  int columns;
  int depth;
  int resident_groups;
  /// Those that do take no chains.
  bool uses_units;
  void (*submit)(const Stream&, const Job&);
};

template <class Job>
class KernelList {
 public:
  explicit KernelList(const DeviceTraits& traits) : device(traits) {}

  /// Unless it is too large for the device.
  template <class Tile>
  void offer(const char* family) {
    if (!fits<Tile>(device)) return;
    kernels.push_back({join_text(family, '-', Tile::rows, 'x', Tile::columns, 'x', Tile::depth),
                       Tile::rows, Tile::columns, Tile::depth, Tile::resident_groups,
                       !Tile::follows_chains, &Tile::submit});
  }

  const DeviceTraits& device;
  std::vector<TileKernel<Job>> kernels;
};

// A family of kernels has a file to itself, which builds beside the others.
void offer_plain_kernels(KernelList<ConvJob>& list, DType dtype);
void offer_matrix_kernels(KernelList<ConvJob>& list, DType dtype);
void offer_plain_kernels(KernelList<FilterGradientJob>& list, DType dtype);
void offer_matrix_kernels(KernelList<FilterGradientJob>& list, DType dtype);

}  // namespace pumice::detail::sycl_target
