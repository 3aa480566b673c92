#include "backends/gpu/elementwise.hpp"
#include "backends/sycl/map_packs.hpp"

namespace pumice::detail::sycl_target {

void run(const Stream& stream, const ElementwiseJob& job) { apply_op(stream, job); }
void run(const Stream& stream, const WhereJob& job) { choose_where(stream, job); }

}  // namespace pumice::detail::sycl_target
