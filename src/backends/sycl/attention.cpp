#include "backends/gpu/attention.hpp"

#include "backends/sycl/tiles.hpp"

namespace pumice::detail::sycl_target {

template <class Kernel>
struct AttentionItem {
  using Local = typename Kernel::Local;
  static constexpr int items = Kernel::items;

  AttentionItem(const AttentionJob& work, sycl::group<1> own_group)
      : job(work),
        group(own_group),
        number(static_cast<unsigned>(group.get_group_id(0))),
        item(static_cast<int>(group.get_local_id(0))) {}

  void meet() const { sycl::group_barrier(group); }
  void run(Local& local) const { Kernel::run(job, *this, local); }

  const AttentionJob& job;
  sycl::group<1> group;
  unsigned number;
  int item;
};

void run(const Stream& stream, const AttentionJob& job) {
  visit_plain_attention(job, [&]<class Kernel>() {
    launch_tiles<AttentionItem<Kernel>>(stream, job.tile_count(Kernel::tile_rows), job);
  });
}

}  // namespace pumice::detail::sycl_target
