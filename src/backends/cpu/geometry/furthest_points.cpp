// A thread samples a whole cloud, since a step is too short to share.

#include <pumice/device.hpp>

#include "backends/cpu/vector_loops.hpp"
#include "core/threads.hpp"
#include "kernels/points/furthest.hpp"

namespace pumice::detail::cpu_target {
namespace {

template <class Real>
void sample_cloud(const SampleFurthest<Real>* job, std::int64_t cloud) {
  SampleAlone<Real>{*job}(cloud);
}

}  // namespace

template <class Real>
void sample_clouds(const Stream& /*stream*/, std::int64_t clouds, const SampleFurthest<Real>& job) {
  const auto sample = vectorised<sample_cloud<Real>>();
  for_each_task(clouds, num_threads(),
                [&](std::int64_t cloud, int /*slot*/) { sample(&job, cloud); });
}

template void sample_clouds(const Stream&, std::int64_t, const SampleFurthest<float>&);
template void sample_clouds(const Stream&, std::int64_t, const SampleFurthest<double>&);

}  // namespace pumice::detail::cpu_target
