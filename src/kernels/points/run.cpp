#include "kernels/launch.hpp"
#include "kernels/points/job.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

template <class Functor>
void start(const Stream& stream, const PointJob& job, const Functor& functor) {
  launch(stream, job.count, functor, job.cost);
}

template <class Real>
void start(const Stream& stream, const PointJob& job, const SampleFurthest<Real>& functor) {
  sample_clouds(stream, job.count, functor);
}

}  // namespace

void run(const Stream& stream, const PointJob& job) {
  std::visit([&](const auto& functor) { start(stream, job, functor); }, job.functor);
}

}  // namespace pumice::detail::PUMICE_TARGET
