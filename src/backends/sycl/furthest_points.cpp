// On a GPU a work-group samples a whole cloud, so that a step costs a few barriers and no launch.

#include "backends/sycl/tiles/launch.hpp"
#include "kernels/points/furthest.hpp"

namespace pumice::detail::sycl_target {
namespace {

struct SamplingGroup {
  static constexpr int size = 256;
  sycl::group<1> group;

  int rank() const { return static_cast<int>(group.get_local_id(0)); }
  void meet() const { sycl::group_barrier(group); }
  int claim(int& counter) const {
    return sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                            sycl::access::address_space::local_space>(counter)
        .fetch_add(1);
  }
};

template <class Real>
struct SampleInGroup {
  static constexpr int items = SamplingGroup::size;
  using Local = SamplerMemory<Real>;
  const SampleFurthest<Real>& job;
  sycl::nd_item<1> item;

  void run(Local& memory) const {
    const auto cloud = static_cast<std::int64_t>(item.get_group(0));
    FurthestSampler<Real, SamplingGroup>({item.get_group()}, job, cloud, memory).run();
  }
};

}  // namespace

template <class Real>
void sample_clouds(const Stream& stream, std::int64_t clouds, const SampleFurthest<Real>& job) {
  const DeviceTraits& device = device_traits(stream.device());
  if (device.is_gpu && fits<SampleInGroup<Real>>(device)) {
    return launch_tiles<SampleInGroup<Real>>(stream, clouds, job);
  }
  launch(stream, clouds, SampleAlone<Real>{job});
}

template void sample_clouds(const Stream&, std::int64_t, const SampleFurthest<float>&);
template void sample_clouds(const Stream&, std::int64_t, const SampleFurthest<double>&);

}  // namespace pumice::detail::sycl_target
