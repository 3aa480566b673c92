// A pass reduces each chunk of each line to one value, and passes repeat until one is left. Within
// a chunk, values are combined in small trees, so rounding error grows with the logarithm of the
// length.

#include <algorithm>

#include <pumice/kernel/walk.hpp>

#include "backends/cpu/vector_loops.hpp"
#include "core/integer_math.hpp"
#include "kernels/launch.hpp"
#include "kernels/reducers.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr int row_lanes = 16;
constexpr std::int64_t steps_per_chunk = 64;
constexpr std::int64_t narrowest_fold = 64;
constexpr std::int64_t widest_fold = 2048;
constexpr std::int64_t elements_per_thread = 1 << 16;

template <Op op, class T>
struct Fold {
  using Value = std::conditional_t<op == Op::add || op == Op::multiply, Total<T>, Computed<T>>;

  static Value join(Value a, Value b) { return Formula<op>::apply(a, b); }
  static Value one(const T* at) { return static_cast<Value>(static_cast<Computed<T>>(*at)); }
  static Value four(const T* at, std::int64_t step) {
    return join(join(one(at), one(at + step)), join(one(at + 2 * step), one(at + 3 * step)));
  }

  static Value long_row(const T* row, std::int64_t length) {
    Value lanes[row_lanes];
    for (int i = 0; i < row_lanes; ++i) lanes[i] = one(row + i);
    std::int64_t at = row_lanes;
    // An extreme needs no tree, and GCC would not vectorise one of floats.
    constexpr bool in_trees = op == Op::add || op == Op::multiply || std::is_integral_v<T>;
    for (; in_trees && at + 4 * row_lanes <= length; at += 4 * row_lanes) {
#pragma omp simd
      for (int i = 0; i < row_lanes; ++i) lanes[i] = join(lanes[i], four(row + at + i, row_lanes));
    }
    for (; at + row_lanes <= length; at += row_lanes) {
#pragma omp simd
      for (int i = 0; i < row_lanes; ++i) lanes[i] = join(lanes[i], one(row + at + i));
    }
#pragma omp simd
    for (int i = 0; i < 8; ++i) lanes[i] = join(lanes[i], lanes[i + 8]);
#pragma omp simd
    for (int i = 0; i < 4; ++i) lanes[i] = join(lanes[i], lanes[i + 4]);
    Value value = join(join(lanes[0], lanes[2]), join(lanes[1], lanes[3]));
    for (std::int64_t left = length % row_lanes; left > 0; --left)
      value = join(value, one(row + at++));
    return value;
  }

  /// Reduces `count` rows that follow one another.
  static void rows(void* target, const void* source, std::int64_t count, std::int64_t length) {
    auto* values = static_cast<Value*>(target);
    const auto* row = static_cast<const T*>(source);
    if (length >= row_lanes) {
      for (std::int64_t i = 0; i < count; ++i) values[i] = long_row(row + i * length, length);
      return;
    }
    // Across short rows, so that no step waits for the one before.
    constexpr std::int64_t group = 256;
    for (std::int64_t first = 0; first < count; first += group) {
      const std::int64_t last = std::min(count, first + group);
      for (std::int64_t i = first; i < last; ++i) values[i] = one(row + i * length);
      for (std::int64_t at = 1; at < length; ++at) {
        PUMICE_INDEPENDENT
        for (auto i = first; i < last; ++i) values[i] = join(values[i], one(row + i * length + at));
      }
    }
  }

  /// Joins `count` rows of `width` elements, `step` apart, into one row of values.
  static void columns(void* target, const void* source, std::int64_t count, std::int64_t step,
                      std::int64_t width, bool fresh) {
    auto* values = static_cast<Value*>(target);
    const auto* row = static_cast<const T*>(source);
    if (fresh) std::fill_n(values, width, identity<op, Value>());
    for (; count >= 4; count -= 4, row += 4 * step) {
      PUMICE_INDEPENDENT
      for (std::int64_t i = 0; i < width; ++i) values[i] = join(values[i], four(row + i, step));
    }
    for (; count > 0; --count, row += step) {
      PUMICE_INDEPENDENT
      for (std::int64_t i = 0; i < width; ++i) values[i] = join(values[i], one(row + i));
    }
  }
};

struct Folds {
  decltype(&Fold<Op::add, float>::rows) rows;
  decltype(&Fold<Op::add, float>::columns) columns;
};

template <Op op>
Folds folds_of(DType dtype) {
  return visit_stored(dtype, []<class T>() {
    if constexpr (op == Op::multiply) {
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
    default: return folds_of<Op::maximum>(dtype);
  }
}

/// Reduces [outer, length, inner] to [outer, chunks, inner].
class Pass {
 public:
  explicit Pass(const ReduceJob& job)
      : job_(job), value_dtype_(accumulator_of(job.reduction, job.dtype)) {
    // Narrow rows are laid side by side, to fill the vectors.
    const auto [outer, length, inner] = job.lines;
    while (inner > 1 && lanes_ * inner < narrowest_fold && lanes_ * 8 <= length) lanes_ *= 2;
    chunk_ = steps_per_chunk * (inner == 1 ? row_lanes : lanes_);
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
      for (std::int64_t task = begin; task < end; ++task, values += itemsize(value_dtype_)) {
        const std::int64_t first = task % chunks_ * chunk_;
        rows(values, source_at(task / chunks_ * length + first), 1,
             std::min(chunk_, length - first));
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

/// Turns the number of the chunk that holds each line's extreme into the position of its first
/// occurrence. `extremes` has a value for each chunk.
template <class T>
void locate_extremes(const ReduceJob& job, std::int64_t chunk, std::int64_t chunks,
                     const Computed<T>* extremes) {
  const auto [outer, length, inner] = job.lines;
  auto* positions = static_cast<std::int64_t*>(job.target);
  const Divisor columns(inner);
  const auto locate = [&, length = length, inner = inner](std::int64_t line) {
    std::int64_t plane = line;
    const std::int64_t column = columns.peel(plane);
    const std::int64_t found = chunks > 1 ? positions[line] : 0;
    const Computed<T> extreme = extremes[(plane * chunks + found) * inner + column];
    const T* values = static_cast<const T*>(job.source) + plane * length * inner + column;
    std::int64_t at = found * chunk;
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
