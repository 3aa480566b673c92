// Chooses and launches a kernel for a product of floats.

#include "kernels/algebra/gemm.hpp"

#include "backends/sycl/gemm/product_blocks.hpp"
#include "backends/sycl/gemm/product_tiles.hpp"

namespace pumice::detail::sycl_target {
namespace {

template <class T>
bool multiply(const Stream& stream, const MatmulJob& job) {
  const DeviceTraits& device = device_traits(stream.device());
  if constexpr (builds_spirv) {
    if (!device.is_gpu) return multiply_by<T, ProductBlocks<T>>(stream, job);
  }
  using Small = ProductTile<T, 64, std::is_same_v<T, double> ? 4 : 8>;
  if constexpr (!std::is_same_v<T, double>) {
    // An item of an Intel GPU has too few registers for the taller share.
    using Large = ProductTile<T, 128, 8, 16, 2>;
    using Tall = ProductTile<T, 128, 16, 8, 2>;
    if (fits<Large>(device) && suits_large_tiles<Large, Small>(job, device.cores)) {
      return device.vendor == Vendor::intel ? multiply_by<T, Large>(stream, job)
                                            : multiply_by<T, Tall>(stream, job);
    }
  }
  return fits<Small>(device) && multiply_by<T, Small>(stream, job);
}

}  // namespace

bool try_gemm(const Stream& stream, const MatmulJob& job) {
  // Most of each tile would be padding.
  if (std::min(job.rows, job.columns) < 16 || job.depth < 8) return false;
  return try_matrix_units(stream, job) ||
         visit_float(job.dtype, [&]<class T>() { return multiply<T>(stream, job); });
}

}  // namespace pumice::detail::sycl_target
