#include "kernels/algebra/hash_job.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& stream, const HashJob& job) {
  constexpr std::int64_t cost = 16;
  std::visit([&](const auto& step) { launch(stream, job.count, step, cost); }, job.step);
}

}  // namespace pumice::detail::PUMICE_TARGET
