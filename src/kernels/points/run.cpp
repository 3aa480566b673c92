#include "kernels/launch.hpp"
#include "kernels/points/job.hpp"

namespace pumice::detail::PUMICE_TARGET {

void run(const Stream& /*stream*/, const PointJob& /*job*/) {}

}  // namespace pumice::detail::PUMICE_TARGET
