// Both contractions on matrix units. NVIDIA's tiles are tuned on an H100, and the others for
// 256 items and 64 KB of local memory, and for the registers that an item has there.

#include "backends/sycl/conv/gradient_tiles.hpp"
#include "backends/sycl/conv/group_tiles.hpp"
#include "backends/sycl/conv/kernel_lists.hpp"
#include "backends/sycl/tiles/unit_choice.hpp"
#include "backends/sycl/tiles/unit_products.hpp"

namespace pumice::detail::sycl_target {
namespace {

/// A stage has `Steps` of the unit's depth.
template <class Unit, int Rows, int Columns, int Steps, int Down, int Across, int Resident>
void offer(KernelList<ConvJob>& list) {
  using Products = UnitProducts<Unit, Rows, Columns, Down, Across>;
  list.offer<GroupTile<Products, Steps * Unit::depth, Resident, false>>("matrix");
}

template <class Unit, int Rows, int Columns, int Steps, int Down, int Across, int Layers,
          int Resident>
void offer(KernelList<FilterGradientJob>& list) {
  using Products = UnitProducts<Unit, Rows, Columns, Down, Across>;
  list.offer<GradientTile<Products, Layers, Steps * Unit::depth, Resident, false>>("matrix");
}

template <class Unit>
void offer_tiles(KernelList<ConvJob>& list) {
  if constexpr (Unit::vendor == Vendor::nvidia) {
    offer<Unit, 128, 32, 2, 4, 1, 4>(list);
    offer<Unit, 64, 64, 4, 2, 2, 4>(list);
    offer<Unit, 128, 96, 2, 4, 2, 2>(list);
    offer<Unit, 64, 128, 4, 1, 4, 3>(list);
  } else if constexpr (Unit::vendor == Vendor::amd) {
    offer<Unit, 128, 32, 2, 4, 1, 2>(list);
    offer<Unit, 128, 128, 2, 2, 2, 1>(list);
  } else {
    offer<Unit, 128, 32, 2, 8, 1, 4>(list);
    offer<Unit, 128, 64, 2, 4, 64 / Unit::items, 2>(list);
  }
}

template <class Unit>
void offer_tiles(KernelList<FilterGradientJob>& list) {
  if constexpr (Unit::vendor == Vendor::nvidia) {
    offer<Unit, 32, 32, 8, 1, 1, 4, 4>(list);
    offer<Unit, 64, 64, 4, 1, 2, 2, 3>(list);
    offer<Unit, 96, 96, 4, 2, 3, 1, 2>(list);
    offer<Unit, 128, 128, 2, 2, 4, 1, 2>(list);
  } else if constexpr (Unit::vendor == Vendor::amd) {
    offer<Unit, 32, 32, 4, 1, 1, 4, 2>(list);
    offer<Unit, 128, 128, 2, 2, 2, 1, 1>(list);
  } else {
    offer<Unit, 64, 64, 2, 4, 32 / Unit::items, 1, 4>(list);
  }
}

template <class Job>
void offer_for_each_unit(KernelList<Job>& list, DType dtype) {
  try_each_unit(list.device, dtype, true, [&]<class Unit>() {
    offer_tiles<Unit>(list);
    return false;
  });
}

}  // namespace

void offer_matrix_kernels(KernelList<ConvJob>& list, DType dtype) {
  offer_for_each_unit(list, dtype);
}

void offer_matrix_kernels(KernelList<FilterGradientJob>& list, DType dtype) {
  offer_for_each_unit(list, dtype);
}

}  // namespace pumice::detail::sycl_target
