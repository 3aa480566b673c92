#include <algorithm>

#include "core/elements.hpp"
#include "core/jobs/copy.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cpu_target {
namespace {

template <class W>
void split_rows(const TriangleJob& job, std::int64_t begin, std::int64_t end) {
  const std::int64_t columns = job.columns;
  std::int64_t row = begin % job.rows;
  for (std::int64_t i = begin; i < end; ++i, row = row + 1 == job.rows ? 0 : row + 1) {
    const std::int64_t diagonal = row + job.diagonal;
    const std::int64_t below = std::clamp<std::int64_t>(diagonal, 0, columns);
    const W* source = static_cast<const W*>(job.source) + i * columns;
    if (job.upper != nullptr) {
      W* upper = static_cast<W*>(job.upper) + i * columns;
      std::fill(upper, upper + below, W{0});
      std::copy(source + below, source + columns, upper + below);
    }
    if (job.lower != nullptr) {
      W* lower = static_cast<W*>(job.lower) + i * columns;
      std::copy(source, source + below, lower);
      std::fill(lower + below, lower + columns, W{0});
      if (diagonal >= 0 && diagonal < columns) lower[diagonal] = static_cast<W>(job.diagonal_bits);
    }
  }
}

/// Many small matrices are masked, a run of them at a time.
template <class W>
class TriangleMasks {
 public:
  static constexpr int capacity = 1024;

  explicit TriangleMasks(const TriangleJob& job)
      : job_(job),
        size_(job.rows * job.columns),
        run_(std::min(job.matrices, capacity / size_) * size_) {
    for (std::int64_t i = 0; i < run_; ++i) {
      const std::int64_t above = i % job.columns - i % size_ / job.columns - job.diagonal;
      upper_[i] = above >= 0 ? static_cast<W>(-1) : W{0};
      diagonal_[i] = above == 0 ? static_cast<W>(job.diagonal_bits) : W{0};
    }
  }

  void split(std::int64_t first_matrix, std::int64_t last_matrix) const {
    for (std::int64_t at = first_matrix * size_; at < last_matrix * size_; at += run_) {
      const std::int64_t count = std::min(run_, last_matrix * size_ - at);
      const W* source = static_cast<const W*>(job_.source) + at;
      if (W* upper = static_cast<W*>(job_.upper)) {
        for (std::int64_t i = 0; i < count; ++i) upper[at + i] = source[i] & upper_[i];
      }
      if (W* lower = static_cast<W*>(job_.lower)) {
        for (std::int64_t i = 0; i < count; ++i)
          lower[at + i] = (source[i] & ~upper_[i]) | diagonal_[i];
      }
    }
  }

 private:
  const TriangleJob& job_;
  std::int64_t size_;
  std::int64_t run_;
  W upper_[capacity];
  W diagonal_[capacity];
};

}  // namespace

void run(const Stream& /*stream*/, const TriangleJob& job) {
  visit_word(job.element_bytes, [&]<class W>() {
    const std::int64_t size = job.rows * job.columns;
    if (size <= TriangleMasks<W>::capacity && job.matrices > 1) {
      const TriangleMasks<W> masks(job);
      for_each_range(job.matrices, operations_per_range / size,
                     [&](std::int64_t begin, std::int64_t end) { masks.split(begin, end); });
    } else {
      for_each_range(job.matrices * job.rows, operations_per_range / job.columns + 1,
                     [&](std::int64_t begin, std::int64_t end) { split_rows<W>(job, begin, end); });
    }
  });
}

}  // namespace pumice::detail::cpu_target
