#include "kernels/launch.hpp"
#include "kernels/search/job.hpp"

namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& stream, const SearchJob& job) {
  std::visit([&](const auto& functor) { launch(stream, job.count, functor, functor.cost); },
             job.functor);
}

}  // namespace pumice::detail::PUMICE_TARGET
