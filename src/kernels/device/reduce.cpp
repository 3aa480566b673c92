// A pass splits each line into chunks and each chunk among a few interleaved lanes, so that
// neighbouring work-items read neighbouring elements. Passes repeat until one value is left.

#include <pumice/kernel/walk.hpp>

#include "core/integer_math.hpp"
#include "kernels/device/unroll.hpp"
#include "kernels/launch.hpp"
#include "kernels/reducers.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

constexpr int most_lanes = 32;

#ifdef PUMICE_TARGET_CUDA
constexpr bool lanes_can_meet = true;
constexpr int batch = 16;
/// Later passes have few warps, so each test of the end adds to their time.
constexpr bool unrolls_whole_batches = true;
#else
constexpr bool lanes_can_meet = false;
constexpr int batch = 8;
constexpr bool unrolls_whole_batches = false;
#endif
constexpr int steps_per_lane = 64;

/// One of two ops, chosen at run time.
template <class V, Op first_op, Op second_op>
struct Values {
  using Value = V;
  using State = V;
  static constexpr bool has_positions = false;

  bool is_first;

  PUMICE_HD State nothing() const {
    return is_first ? identity<first_op, V>() : identity<second_op, V>();
  }
  PUMICE_HD State join(State a, State b) const {
    return is_first ? Formula<first_op>::apply(a, b) : Formula<second_op>::apply(a, b);
  }
};

template <class V>
struct Positions {
  using Value = V;
  struct State {
    V value;
    std::int64_t position;
  };
  static constexpr bool has_positions = true;

  bool wants_least;

  PUMICE_HD State nothing() const {
    return {wants_least ? identity<Op::minimum, V>() : identity<Op::maximum, V>(), INT64_MAX};
  }
  PUMICE_HD State join(State a, State b) const {
    const bool ties = a.value == b.value || (is_nan(a.value) && is_nan(b.value));
    const bool beats = is_nan(a.value) || (wants_least ? a.value < b.value : a.value > b.value);
    const bool keeps = ties ? a.position < b.position : beats;
    return {keeps ? a.value : b.value, keeps ? a.position : b.position};
  }
};

struct Plan {
  std::int64_t length;
  Divisor inner;
  Divisor chunks;
  int lane_bits;
  /// Whether a chunk's lanes join their values, which they can if they are neighbours in a warp.
  bool lanes_meet;

  std::int64_t values_per_line() const { return chunks.value() << (lanes_meet ? 0 : lane_bits); }
};

Plan plan_pass(const AxisSplit& lines) {
  const bool meet = lanes_can_meet && lines.inner == 1;
  int bits = 0;
  if (meet || lines.length > steps_per_lane) {
    while ((lines.inner << bits) < most_lanes && (16 << bits) <= lines.length) ++bits;
  }
  const std::int64_t chunks = ceil_div(lines.length, std::int64_t{steps_per_lane} << bits);
  return {lines.length, Divisor(lines.inner), Divisor(chunks), bits, meet};
}

template <class T, class Reducer>
struct ReducePass {
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  Plan plan;
  Reducer reducer;
  const T* source;
  const std::int64_t* source_positions;  ///< Null in the first pass.
  Value* values;                         ///< Null in the last pass of a search.
  std::int64_t* positions;

  PUMICE_HD void operator()(std::int64_t item) const {
    const int lanes = 1 << plan.lane_bits;
    std::int64_t rest = item;
    const std::int64_t column = plan.inner.peel(rest);
    const int lane = static_cast<int>(rest) & (lanes - 1);
    rest >>= plan.lane_bits;
    const std::int64_t first = plan.chunks.peel(rest) * steps_per_lane * lanes + lane;
    const std::int64_t start = (rest * plan.length + first) * plan.inner.value() + column;
    const auto steps = static_cast<int>(
        lesser<std::int64_t>((plan.length - first + lanes - 1) >> plan.lane_bits, steps_per_lane));

    State state = reduce_lane(start, first, steps);
    if (plan.lanes_meet) {
      state = join_lanes(state);
      if (lane != 0) return;
      item >>= plan.lane_bits;
    }
    if constexpr (Reducer::has_positions) {
      if (values != nullptr) values[item] = state.value;
      positions[item] = state.position;
    } else {
      values[item] = state;
    }
  }

  /// A batch's loads are all in flight at once, and are joined as a tree.
  PUMICE_HD State reduce_lane(std::int64_t start, std::int64_t first, int steps) const {
    const std::int64_t stride = plan.inner.value() << plan.lane_bits;
    State state = reducer.nothing();
    PUMICE_KEEP_ROLLED
    for (int done = 0; done < steps; done += batch) {
      State tree[batch];
      if (unrolls_whole_batches && done + batch <= steps) {
        PUMICE_UNROLL
        for (int i = 0; i < batch; ++i, start += stride) {
          tree[i] = load(start, first + ((done + i) << plan.lane_bits));
        }
      } else {
        PUMICE_UNROLL
        for (int i = 0; i < batch; ++i, start += stride) {
          const int step = done + i;
          tree[i] =
              step < steps ? load(start, first + (step << plan.lane_bits)) : reducer.nothing();
        }
      }
      PUMICE_UNROLL
      for (int i = 0; i < batch - 1; ++i) {
        // Each level's results follow the last one's, over the values that it has used up.
        tree[i] = reducer.join(tree[2 * i % batch], tree[(2 * i + 1) % batch]);
      }
      state = reducer.join(state, tree[batch - 2]);
    }
    return state;
  }

  PUMICE_HD State load(std::int64_t at, [[maybe_unused]] std::int64_t position) const {
    const auto value = static_cast<Value>(static_cast<Computed<T>>(source[at]));
    if constexpr (Reducer::has_positions) {
      return {value, source_positions != nullptr ? source_positions[at] : position};
    } else {
      return value;
    }
  }

  PUMICE_HD State join_lanes(State state) const {
#ifdef __CUDA_ARCH__
    // Only this chunk's lanes take part, since the rest of the warp may be past the end.
    const int lanes = 1 << plan.lane_bits;
    const unsigned team = ~0U >> (most_lanes - lanes) << (threadIdx.x % most_lanes & -lanes);
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      State other;
      if constexpr (Reducer::has_positions) {
        other = {static_cast<Value>(__shfl_xor_sync(team, +state.value, distance)),
                 __shfl_xor_sync(team, state.position, distance)};
      } else {
        other = static_cast<Value>(__shfl_xor_sync(team, +state, distance));
      }
      state = reducer.join(state, other);
    }
#endif
    return state;
  }
};

template <class T, class Reducer>
void reduce(const Stream& stream, const Reducer& reducer, const AxisSplit& lines,
            const void* source, const std::int64_t* source_positions, void* target) {
  using Value = typename Reducer::Value;
  const Plan plan = plan_pass(lines);
  const std::int64_t items = lines.outer * lines.inner * plan.chunks.value() << plan.lane_bits;
  ReducePass<T, Reducer> pass{plan,    reducer, static_cast<const T*>(source), source_positions,
                              nullptr, nullptr};
  const AxisSplit rest{lines.outer, plan.values_per_line(), lines.inner};
  if (rest.length == 1) {
    if constexpr (Reducer::has_positions) {
      pass.positions = static_cast<std::int64_t*>(target);
    } else {
      pass.values = static_cast<Value*>(target);
    }
    return launch(stream, items, pass);
  }
  const std::int64_t count = rest.outer * rest.length * rest.inner;
  const Tensor values = empty({count}, dtype_of<Value>(), stream.device());
  const Tensor positions =
      empty({Reducer::has_positions ? count : 0}, DType::int64, stream.device());
  pass.values = values.data<Value>();
  pass.positions = positions.data<std::int64_t>();
  launch(stream, items, pass);
  reduce<Value>(stream, reducer, rest, pass.values, pass.positions, target);
}

template <class T>
void reduce(const Stream& stream, const ReduceJob& job) {
  const Reduction reduction = job.reduction;
  if (reduction == Reduction::sum || reduction == Reduction::prod) {
    const Values<Total<T>, Op::add, Op::multiply> reducer{reduction == Reduction::sum};
    reduce<T>(stream, reducer, job.lines, job.source, nullptr, job.target);
  } else if (reduction == Reduction::min || reduction == Reduction::max) {
    const Values<Computed<T>, Op::minimum, Op::maximum> reducer{reduction == Reduction::min};
    reduce<T>(stream, reducer, job.lines, job.source, nullptr, job.target);
  } else {
    const Positions<Computed<T>> reducer{reduction == Reduction::argmin};
    reduce<T>(stream, reducer, job.lines, job.source, nullptr, job.target);
  }
}

}  // namespace

void run(const Stream& stream, const ReduceJob& job) {
  visit_stored(job.dtype, [&]<class T>() { reduce<T>(stream, job); });
}

}  // namespace pumice::detail::PUMICE_TARGET
