#include "backends/cuda/map_packs.cuh"
#include "backends/gpu/elementwise.hpp"

namespace pumice::detail::cuda_target {

void run(const Stream& stream, const ElementwiseJob& job) { apply_op(stream, job); }
void run(const Stream& stream, const WhereJob& job) { choose_where(stream, job); }

}  // namespace pumice::detail::cuda_target
