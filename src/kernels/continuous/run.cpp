#include "kernels/continuous/job.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& /*stream*/, const ContinuousJob& /*job*/) {}

}  // namespace pumice::detail::PUMICE_TARGET
