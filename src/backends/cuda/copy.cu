#include "backends/cuda/map_packs.cuh"
#include "backends/gpu/copy.hpp"
#include "backends/gpu/triangles.hpp"

namespace pumice::detail::cuda_target {

void run(const Stream& stream, const CopyJob& job) { copy_or_cast(stream, job); }

void run(const Stream& stream, const FillJob& job) {
  copy_words(stream, job.target, {nullptr, job.bits});
}

void run(const Stream& stream, const TriangleJob& job) { split_triangles_in_packs(stream, job); }

/// The general gather already reads a row with neighbouring threads.
bool try_gather_rows(const Stream& /*stream*/, const Walk<3>& /*rows*/, std::int64_t /*columns*/,
                     int /*bytes*/) {
  return false;
}

}  // namespace pumice::detail::cuda_target
