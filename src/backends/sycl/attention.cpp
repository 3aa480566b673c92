#include "backends/gpu/attention.hpp"

#include "backends/sycl/attention/matrix_attention.hpp"
#include "backends/sycl/tiles/launch.hpp"

namespace pumice::detail::sycl_target {

template <class Kernel>
struct AttentionItem {
  using Local = typename Kernel::Local;
  static constexpr int items = Kernel::items;

  AttentionItem(const AttentionJob& work, sycl::nd_item<1> own)
      : job(work),
        group(own.get_group()),
        number(static_cast<unsigned>(own.get_group(0))),
        item(static_cast<int>(own.get_local_id(0))) {}

  void meet() const { sycl::group_barrier(group); }
  void run(Local& local) const { Kernel::run(job, *this, local); }

  const AttentionJob& job;
  sycl::group<1> group;
  unsigned number;
  int item;
};

void run(const Stream& stream, const AttentionJob& job) {
  if (try_matrix_units(stream, job)) return;
  visit_plain_attention<Float16, BFloat16, float>(job, [&]<class Kernel>() {
    launch_tiles<AttentionItem<Kernel>>(stream, job.tile_count(Kernel::tile_rows), job);
  });
}

}  // namespace pumice::detail::sycl_target
