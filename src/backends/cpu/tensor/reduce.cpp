// A pass reduces each chunk of each line to one value, and passes repeat until one is left. Within
// a chunk, values are combined in small trees, so rounding error grows with the logarithm of the
// length.

#include <algorithm>

#include <pumice/kernel/walk.hpp>

#include "backends/cpu/tensor/fold.hpp"
#include "backends/cpu/vector_loops.hpp"
#include "core/integer_math.hpp"
#include "kernels/launch.hpp"
#include "kernels/tensor/reducers.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr std::int64_t steps_per_chunk = 64;
constexpr std::int64_t row_chunk_bytes = 16 << 10;
constexpr std::int64_t narrowest_fold = 64;
constexpr std::int64_t widest_fold = 2048;
constexpr std::int64_t elements_per_thread = 1 << 16;

struct Folds {
  decltype(&Fold<Op::add, float>::rows) rows;
  decltype(&Fold<Op::add, float>::columns) columns;
};

template <Op op>
Folds folds_of(DType dtype) {
  return visit_stored(dtype, []<class T>() {
    if constexpr (op == Op::multiply && !std::is_floating_point_v<T>) {
      return Folds{Fold<op, T>::rows, Fold<op, T>::columns};
    } else {
      return Folds{vectorised<Fold<op, T>::rows>(), vectorised<Fold<op, T>::columns>()};
    }
  });
}

Folds folds_of(Reduction reduction, DType dtype) {
  switch (reduction) {
    case Reduction::sum: return folds_of<Op::add>(dtype);
    case Reduction::prod: return folds_of<Op::multiply>(dtype);
    case Reduction::min:
    case Reduction::argmin: return folds_of<Op::minimum>(dtype);
    case Reduction::max:
    case Reduction::argmax: return folds_of<Op::maximum>(dtype);
  }
  __builtin_unreachable();
}

/// Reduces [outer, length, inner] to [outer, chunks, inner].
class Pass {
 public:
  explicit Pass(const ReduceJob& job)
      : job_(job), value_dtype_(accumulator_of(job.reduction, job.dtype)) {
    // Narrow rows are laid side by side, to fill the vectors.
    const auto [outer, length, inner] = job.lines;
    while (inner > 1 && lanes_ * inner < narrowest_fold && lanes_ * 8 <= length) lanes_ *= 2;
    chunk_ = inner == 1 ? row_chunk_bytes / itemsize(value_dtype_) : steps_per_chunk * lanes_;
    chunks_ = ceil_div(length, chunk_);
  }

  std::int64_t chunk() const { return chunk_; }
  std::int64_t chunks() const { return chunks_; }
  DType value_dtype() const { return value_dtype_; }

  void run(void* target) const {
    if (job_.lines.inner == 1) return run_rows(static_cast<char*>(target));
    run_columns(static_cast<char*>(target));
  }

 private:
  const char* source_at(std::int64_t element) const {
    return static_cast<const char*>(job_.source) + element * itemsize(job_.dtype);
  }

  void run_rows(char* target) const {
    const auto rows = folds_of(job_.reduction, job_.dtype).rows;
    const std::int64_t length = job_.lines.length;
    const std::int64_t grain = elements_per_thread / std::min(length, chunk_);
    for_each_range(job_.lines.outer * chunks_, grain, [&](std::int64_t begin, std::int64_t end) {
      char* values = target + begin * itemsize(value_dtype_);
      if (chunks_ == 1) return rows(values, source_at(begin * length), end - begin, length);
      for (std::int64_t task = begin; task < end;) {
        // A line's whole chunks are rows of one call.
        const std::int64_t first = task % chunks_ * chunk_;
        const std::int64_t count =
            std::clamp<std::int64_t>((length - first) / chunk_, 1, end - task);
        rows(values, source_at(task / chunks_ * length + first), count,
             std::min(chunk_, length - first));
        task += count;
        values += count * itemsize(value_dtype_);
      }
    });
  }

  void run_columns(char* target) const {
    const auto fold = folds_of(job_.reduction, job_.dtype).columns;
    const auto fold_values = folds_of(job_.reduction, value_dtype_).columns;
    const std::int64_t length = job_.lines.length;
    const std::int64_t inner = job_.lines.inner;
    const int value_bytes = itemsize(value_dtype_);
    const Divisor strips(ceil_div(inner, widest_fold));
    const Divisor chunks(chunks_);
    const auto run_task = [&](std::int64_t task) {
      const std::int64_t column = strips.peel(task) * widest_fold;
      char* values = target + (task * inner + column) * value_bytes;
      const std::int64_t first = chunks.peel(task) * chunk_;
      const std::int64_t start = (task * length + first) * inner + column;
      const std::int64_t rows = std::min(chunk_, length - first);
      if (lanes_ == 1) {
        return fold(values, source_at(start), rows, inner, std::min(widest_fold, inner - column),
                    true);
      }
      alignas(64) char lanes[2 * narrowest_fold * sizeof(double)];
      const std::int64_t width = lanes_ * inner;
      const std::int64_t whole = rows / lanes_;
      fold(lanes, source_at(start), whole, width, width, true);
      fold(lanes, source_at(start + whole * width), 1, 0, rows % lanes_ * inner, false);
      fold_values(values, lanes, lanes_, inner, inner, true);
    };
    const std::int64_t size = std::min(length, chunk_) * std::min(inner, widest_fold);
    for_each_range(job_.lines.outer * chunks_ * strips.value(), ceil_div(elements_per_thread, size),
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t task = begin; task < end; ++task) run_task(task);
                   });
  }

  const ReduceJob& job_;
  DType value_dtype_;
  std::int64_t lanes_ = 1;
  std::int64_t chunk_;
  std::int64_t chunks_;
};

constexpr int search_block = 64;

/// Moves `at` to the first NaN or `extreme` in whole blocks before `end`, or else past them.
template <class T>
void search_blocks(const T* values, std::int64_t* at, std::int64_t end, Computed<T> extreme) {
  using Position = Word<sizeof(Computed<T>)>;
  Position first = search_block;
  for (; first == search_block && *at + search_block <= end; *at += first) {
    const T* block = values + *at;
    for (Position i = 0; i < search_block; ++i) {
      const Computed<T> value = block[i];
      const bool found = (value == extreme) | is_nan(value);
      first = std::min<Position>(first, found ? i : search_block);
    }
  }
}

/// Turns the number of the chunk that holds each line's extreme into the position of its first
/// occurrence. `extremes` has a value for each chunk.
template <class T>
void locate_extremes(const ReduceJob& job, std::int64_t chunk, std::int64_t chunks,
                     const Computed<T>* extremes) {
  const auto [outer, length, inner] = job.lines;
  auto* positions = static_cast<std::int64_t*>(job.target);
  const Divisor columns(inner);
  const auto search = vectorised<search_blocks<T>>();
  const auto locate = [&, length = length, inner = inner](std::int64_t line) {
    std::int64_t plane = line;
    const std::int64_t column = columns.peel(plane);
    const std::int64_t found = chunks > 1 ? positions[line] : 0;
    const Computed<T> extreme = extremes[(plane * chunks + found) * inner + column];
    const T* values = static_cast<const T*>(job.source) + plane * length * inner + column;
    std::int64_t at = found * chunk;
    if (inner == 1 && length >= search_block) search(values, &at, length, extreme);
    while (at + 1 < length && values[at * inner] != extreme &&
           !is_nan<Computed<T>>(values[at * inner])) {
      ++at;
    }
    positions[line] = at;
  };
  launch_on_cpu(outer * inner, locate, std::min(length, chunk));
}

}  // namespace

void run(const Stream& stream, const ReduceJob& job) {
  const Pass pass(job);
  const bool wants_position = job.reduction >= Reduction::argmin;
  if (pass.chunks() == 1 && !wants_position) return pass.run(job.target);

  const AxisSplit rest{job.lines.outer, pass.chunks(), job.lines.inner};
  const Tensor partial = empty({rest.outer, rest.length, rest.inner}, pass.value_dtype());
  pass.run(partial.data());
  if (pass.chunks() > 1) {
    run(stream, ReduceJob{job.reduction, partial.dtype(), rest, partial.data(), job.target});
  }
  if (!wants_position) return;
  visit_stored(job.dtype, [&]<class T>() {
    locate_extremes<T>(job, pass.chunk(), pass.chunks(),
                       static_cast<const Computed<T>*>(partial.data()));
  });
}

}  // namespace pumice::detail::cpu_target
