// Each chunk of a line is summed, the sums are scanned, and each chunk is then scanned from the sum
// of those before it. Products go the same way.

#include <pumice/kernel/walk.hpp>

#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/reduce.hpp"
#include "kernels/launch.hpp"
#include "kernels/tensor/reducers.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

// A work-item takes a chunk of a strip of columns. A CPU core wants both large, and a GPU small.
constexpr int chunk_length = runs_on_host ? 512 : 32;
constexpr int widest_strip = runs_on_host ? 64 : 1;

template <Op op, class T>
struct ScanChunk {
  AxisSplit lines;
  Divisor strips;
  Divisor chunks;
  const T* source;
  T* totals;  ///< [outer, chunks, inner]
  T* target;  ///< If null, the totals are written; if not, their running sums are read.

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t column = strips.peel(item) * widest_strip;
    const std::int64_t own_total = item * lines.inner + column;
    const std::int64_t first = chunks.peel(item) * chunk_length;
    const std::int64_t start = (item * lines.length + first) * lines.inner + column;
    const auto rows = static_cast<int>(lesser<std::int64_t>(chunk_length, lines.length - first));
    if (widest_strip == 1 || lines.inner == 1) return scan<1>(start, own_total, first > 0, rows, 1);
    const auto width = static_cast<int>(lesser<std::int64_t>(widest_strip, lines.inner - column));
    scan<widest_strip>(start, own_total, first > 0, rows, width);
  }

  template <int capacity>
  PUMICE_HD void scan(std::int64_t at, std::int64_t own_total, bool continues, int rows,
                      int width) const {
    T before[capacity];
    T sums[capacity];
    for (int i = 0; i < width; ++i) {
      before[i] =
          target != nullptr && continues ? totals[own_total - lines.inner + i] : identity<op, T>();
      sums[i] = identity<op, T>();
    }
    for (int row = 0; row < rows; ++row, at += lines.inner) {
      for (int i = 0; i < width; ++i) sums[i] = Formula<op>::apply(sums[i], source[at + i]);
      if (target == nullptr) continue;
      for (int i = 0; i < width; ++i) target[at + i] = Formula<op>::apply(before[i], sums[i]);
    }
    if (target != nullptr) return;
    for (int i = 0; i < width; ++i) totals[own_total + i] = sums[i];
  }
};

/// One pass over a dense line, with the sums that two would give if its totals fit in a chunk.
template <Op op, class T>
void scan_line(const T* source, T* target, std::int64_t length) {
  T before = identity<op, T>();
  for (std::int64_t first = 0; first < length; first += chunk_length) {
    T sum = identity<op, T>();
    for (std::int64_t i = first; i < lesser(first + chunk_length, length); ++i) {
      sum = Formula<op>::apply(sum, source[i]);
      target[i] = Formula<op>::apply(before, sum);
    }
    before = Formula<op>::apply(before, sum);
  }
}

template <Op op, class T>
void scan(const Stream& stream, const AxisSplit& lines, const void* source, void* target) {
  const std::int64_t strips = ceil_div(lines.inner, widest_strip);
  const std::int64_t chunks = ceil_div(lines.length, chunk_length);
  if constexpr (runs_on_host) {
    if (lines.inner == 1 && chunks <= chunk_length && lines.outer >= num_threads()) {
      const auto scan_one = [=](std::int64_t line) {
        scan_line<op>(static_cast<const T*>(source) + line * lines.length,
                      static_cast<T*>(target) + line * lines.length, lines.length);
      };
      return launch(stream, lines.outer, scan_one, lines.length);
    }
  }
  const std::int64_t items = lines.outer * chunks * strips;
  const std::int64_t cost = lesser<std::int64_t>(lines.length, chunk_length) *
                            lesser<std::int64_t>(lines.inner, widest_strip);
  const Tensor totals =
      empty({chunks > 1 ? lines.outer * chunks * lines.inner : 0}, dtype_of<T>(), stream.device());
  ScanChunk<op, T> kernel{
      lines,  Divisor(strips), Divisor(chunks), static_cast<const T*>(source), totals.data<T>(),
      nullptr};
  if (chunks > 1) {
    launch(stream, items, kernel, cost);
    scan<op, T>(stream, {lines.outer, chunks, lines.inner}, totals.data(), totals.data());
  }
  kernel.target = static_cast<T*>(target);
  launch(stream, items, kernel, cost);
}

}  // namespace

void run(const Stream& stream, const ScanJob& job) {
  // Integers of either sign wrap around alike.
  const DType dtype = job.dtype == DType::int64 ? DType::uint64 : job.dtype;
  visit_one_of<std::uint64_t, float, double>(dtype, [&]<class T>() {
    const auto scan_lines =
        job.reduction == Reduction::prod ? scan<Op::multiply, T> : scan<Op::add, T>;
    scan_lines(stream, job.lines, job.source, job.target);
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
