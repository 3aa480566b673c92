// On a GPU, each work-group sums a part of the rows. A second launch adds the parts.

#include "kernels/primitives/row_sums.hpp"

#include "backends/gpu/row_parts.hpp"
#include "backends/sycl/tiles/launch.hpp"

namespace pumice::detail::sycl_target {
namespace {

template <class Functor>
struct RowPartTile {
  static constexpr int items = 256;
  using Parts = RowParts<Functor, items>;
  using Local = typename Parts::Local;

  const Parts& parts;
  sycl::nd_item<1> item;

  PUMICE_IN_KERNEL void run(Local& local) const {
    const auto group = static_cast<int>(item.get_group(0));
    const auto id = static_cast<int>(item.get_local_id(0));
    parts.sum_lane(group, id, local);
    sycl::group_barrier(item.get_group());
    parts.add_lanes(group, id, local);
  }
};

}  // namespace

void run(const Stream& stream, const RowSumJob& job) {
  if (builds_spirv && !device_traits(stream.device()).is_gpu) return sum_rows_in_parts(stream, job);
  std::visit(
      [&]<class Functor>(const Functor& functor) {
        const typename RowPartTile<Functor>::Parts parts(functor, job);
        launch_tiles<RowPartTile<Functor>>(stream, parts.groups(), parts);
        launch(stream, job.channels,
               AddParts<Functor>{functor, parts.count, job.channels, parts.sums});
      },
      job.functor);
}

}  // namespace pumice::detail::sycl_target
