// Chooses and launches a kernel for a product of floats.

#include "kernels/algebra/gemm.hpp"

#include "backends/sycl/gemm/product_blocks.hpp"
#include "backends/sycl/gemm/product_tiles.hpp"

namespace pumice::detail::sycl_target {
namespace {

template <class Kernel>
std::int64_t count_parts(const MatmulJob& job) {
  return job.batch * ceil_div(job.rows, Kernel::rows) * ceil_div(job.columns, Kernel::columns);
}

template <class T, class Kernel>
bool multiply_by(const Stream& stream, const MatmulJob& job) {
  const std::int64_t parts = count_parts<Kernel>(job);
  multiply_in_slices<T>(stream, job, Kernel::parts_to_fill_a_device / parts,
                        [&](const Product<T>& product) {
                          Kernel::submit(stream, parts * product.slices,
                                         ProductParts<T>(product, Kernel::rows, Kernel::columns));
                        });
  return true;
}

template <class T>
bool multiply(const Stream& stream, const MatmulJob& job) {
  const DeviceInfo& info = device_info(stream.device());
  if (!info.is_gpu) return multiply_by<T, ProductBlocks<T>>(stream, job);

  const GroupLimits limits(sycl_queue(stream).get_device());
  using Small = ProductTile<T, 64, std::is_same_v<T, double> ? 4 : 8>;
  if constexpr (!std::is_same_v<T, double>) {
    using Large = ProductTile<T, 128, 8>;
    // Large tiles load half as much, which pays if they fill the device and add little padding.
    const std::int64_t large = count_parts<Large>(job);
    if (limits.allow<Large>() && large >= info.compute_units &&
        3 * large < count_parts<Small>(job)) {
      return multiply_by<T, Large>(stream, job);
    }
  }
  return limits.allow<Small>() && multiply_by<T, Small>(stream, job);
}

}  // namespace

bool try_gemm(const Stream& stream, const MatmulJob& job) {
  // Most of each tile would be padding.
  if (std::min(job.rows, job.columns) < 16 || job.depth < 8) return false;
  return visit_float(job.dtype, [&]<class T>() { return multiply<T>(stream, job); });
}

}  // namespace pumice::detail::sycl_target
