#include "kernels/launch.hpp"
#include "kernels/tensor/hash_job.hpp"

namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& stream, const HashJob& job) {
  constexpr std::int64_t cost = 16;
  std::visit([&](const auto& step) { launch(stream, job.count, step, cost); }, job.step);
}

}  // namespace pumice::detail::PUMICE_TARGET
