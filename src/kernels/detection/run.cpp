#include "kernels/detection/job.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& stream, const DetectionJob& job) {
  std::visit([&](const auto& functor) { launch(stream, job.count, functor, functor.cost); },
             job.functor);
}

}  // namespace pumice::detail::PUMICE_TARGET
