// Both contractions for a GPU, without matrix units. Each list ends with one for the smallest
// devices.

#include "backends/sycl/conv/gradient_tiles.hpp"
#include "backends/sycl/conv/group_tiles.hpp"
#include "backends/sycl/conv/kernel_lists.hpp"
#include "backends/sycl/tiles/outer_products.hpp"
#include "backends/sycl/tiles/row_products.hpp"

namespace pumice::detail::sycl_target {
namespace {

/// A stage has `Vectors` vectors of each row, once they are widened.
template <class T, int Rows, int Columns, int Vectors, int Resident>
void offer(KernelList<ConvJob>& list) {
  constexpr int depth = Vectors * gpu_lanes<SumOf<T>>;
  list.offer<GroupTile<RowProducts<T, Rows, Columns>, depth, Resident, true>>("tiles");
}

template <class T, int Side, int ItemRows, int Layers, int Chunk, int Resident>
void offer(KernelList<FilterGradientJob>& list) {
  list.offer<GradientTile<OuterProducts<T, Side, ItemRows>, Layers, Chunk, Resident, true>>(
      "tiles");
}

}  // namespace

void offer_plain_kernels(KernelList<ConvJob>& list, DType dtype) {
  visit_float(dtype, [&]<class T>() {
    if constexpr (!std::is_same_v<T, double>) {
      offer<T, 64, 32, 8, 5>(list);
      offer<T, 64, 96, 4, 3>(list);
    }
    offer<T, 64, 64, 8, std::is_same_v<T, double> ? 2 : 4>(list);
    offer<T, 32, 32, 4, 4>(list);
  });
}

void offer_plain_kernels(KernelList<FilterGradientJob>& list, DType dtype) {
  visit_float(dtype, [&]<class T>() {
    if constexpr (std::is_same_v<T, double>) {
      offer<T, 64, 4, 1, 16, 2>(list);
    } else {
      offer<T, 64, 8, 4, 32, 1>(list);
      offer<T, 32, 4, 8, 64, 2>(list);
    }
    offer<T, 32, 4, 2, 16, 4>(list);
  });
}

}  // namespace pumice::detail::sycl_target
