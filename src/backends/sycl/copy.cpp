#include "backends/gpu/copy.hpp"
#include "backends/gpu/triangles.hpp"
#include "backends/sycl/map_packs.hpp"

namespace pumice::detail::sycl_target {
namespace {

template <class W>
struct SplitTriangles {
  TriangleJob job;
  Divisor rows;

  void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t at = row * job.columns + column;
    const std::int64_t above = column - rows.peel(row) - job.diagonal;
    const W value = static_cast<const W*>(job.source)[at];
    const W not_below = above == 0 ? static_cast<W>(job.diagonal_bits) : W{0};
    if (job.upper != nullptr) static_cast<W*>(job.upper)[at] = above >= 0 ? value : W{0};
    if (job.lower != nullptr) static_cast<W*>(job.lower)[at] = above < 0 ? value : not_below;
  }
};

}  // namespace

void run(const Stream& stream, const CopyJob& job) { copy_or_cast(stream, job); }

void run(const Stream& stream, const FillJob& job) {
  copy_words(stream, job.target, {nullptr, job.bits});
}

void run(const Stream& stream, const TriangleJob& job) {
  if (device_traits(stream.device()).is_gpu) return split_triangles_in_packs(stream, job);
  visit_word(job.element_bytes, [&]<class W>() {
    using Kernel = SplitTriangles<W>;
    launch_grid(stream, job.matrices * job.rows, job.columns, Kernel{job, Divisor(job.rows)});
  });
}

}  // namespace pumice::detail::sycl_target
