#include <algorithm>

#include "backends/cpu/streaming.hpp"
#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/copy.hpp"
#include "core/threads.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::cpu_target {
namespace {

/// The columns of a result's row, from `first` to before `last`, that come from the source. Of the
/// rest, `marked` gets the job's diagonal value, if it is a column, and the others zero.
struct KeptColumns {
  std::int64_t first;
  std::int64_t last;
  std::int64_t marked;
};

template <class W>
void write_row(const TriangleJob& job, W* target, const W* source, KeptColumns kept,
               std::int64_t columns) {
  const std::int64_t first = std::clamp<std::int64_t>(kept.first, 0, columns);
  const std::int64_t last = std::clamp<std::int64_t>(kept.last, 0, columns);
  std::fill(target, target + first, W{0});
  std::copy(source + first, source + last, target + first);
  std::fill(target + last, target + columns, W{0});
  if (kept.marked >= 0 && kept.marked < columns) {
    target[kept.marked] = static_cast<W>(job.diagonal_bits);
  }
}

/// Only the cache lines that the diagonal crosses are put together in a buffer.
template <class W>
void stream_row(const StreamingWriter& writer, const TriangleJob& job, W* target, const W* source,
                KeptColumns kept) {
  constexpr std::int64_t line = line_bytes / sizeof(W);
  static constexpr W zeros[line] = {};
  W mixed[line];
  writer.write(reinterpret_cast<char*>(target), job.columns * sizeof(W), [&](std::int64_t byte) {
    const auto at = static_cast<std::int64_t>(byte / sizeof(W));
    const W* words = mixed;
    if (at >= kept.first && at + line <= kept.last) {
      __builtin_prefetch(source + at + job.columns);
      words = source + at;
    } else if (at + line <= kept.first || at > kept.last) {
      words = zeros;
    } else {
      write_row(job, mixed, source + at, {kept.first - at, kept.last - at, kept.marked - at},
                std::min(line, job.columns - at));
    }
    return reinterpret_cast<const char*>(words);
  });
}

/// Calls `write(target, source, kept)` for each row of each result.
template <class W, class Write>
void split_rows(const TriangleJob& job, std::int64_t begin, std::int64_t end, const Write& write) {
  const std::int64_t columns = job.columns;
  std::int64_t row = begin % job.rows;
  for (std::int64_t i = begin; i < end; ++i, row = row + 1 == job.rows ? 0 : row + 1) {
    const std::int64_t diagonal = row + job.diagonal;
    const std::int64_t below = std::clamp<std::int64_t>(diagonal, 0, columns);
    const W* source = static_cast<const W*>(job.source) + i * columns;
    if (job.upper != nullptr) {
      write(static_cast<W*>(job.upper) + i * columns, source, KeptColumns{below, columns, -1});
    }
    if (job.lower != nullptr) {
      write(static_cast<W*>(job.lower) + i * columns, source, KeptColumns{0, below, diagonal});
    }
  }
}

template <class W>
void split_cached(const TriangleJob& job) {
  for_each_range(job.matrices * job.rows, 2 * operations_per_range / job.columns + 1,
                 [&](std::int64_t begin, std::int64_t end) {
                   split_rows<W>(job, begin, end,
                                 [&](W* target, const W* source, KeptColumns kept) {
                                   write_row(job, target, source, kept, job.columns);
                                 });
                 });
}

/// In tasks, since rows differ in how much they read.
template <class W>
void split_streamed(const TriangleJob& job) {
  const std::int64_t rows = job.matrices * job.rows;
  const std::int64_t task_rows = ceil_div(std::int64_t{1} << 17, job.columns);
  for_each_task(ceil_div(rows, task_rows), num_threads(), [&](std::int64_t task, int /*slot*/) {
    const StreamingWriter writer;
    split_rows<W>(job, task * task_rows, std::min(rows, (task + 1) * task_rows),
                  [&](W* target, const W* source, KeptColumns kept) {
                    stream_row(writer, job, target, source, kept);
                  });
  });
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
    } else if (job.columns * job.element_bytes >= 16 * line_bytes &&
               is_worth_streaming(job.matrices * size * job.element_bytes)) {
      split_streamed<W>(job);
    } else {
      split_cached<W>(job);
    }
  });
}

}  // namespace pumice::detail::cpu_target
