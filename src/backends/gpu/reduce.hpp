#pragma once

// A reduction on a device: what it holds, how it joins two of those, and its series of passes.

#include "kernels/launch.hpp"
#include "kernels/tensor/reducers.hpp"

namespace pumice::detail::PUMICE_TARGET {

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
  /// Whether a value replaces one that lies before it.
  PUMICE_HD bool replaces(V later, V best) const {
    const bool is_better = wants_least ? !(later >= best) : !(later <= best);
    return is_better && !is_nan(best);
  }
  PUMICE_HD State join(State a, State b) const {
    const bool ties = a.value == b.value || (is_nan(a.value) && is_nan(b.value));
    const bool beats = is_nan(a.value) || (wants_least ? a.value < b.value : a.value > b.value);
    const bool keeps = ties ? a.position < b.position : beats;
    return {keeps ? a.value : b.value, keeps ? a.position : b.position};
  }
};

/// Runs passes until each line has one value. A back end's `Pass` plans itself, and says how many
/// values it leaves of a line.
template <template <class, class> class Pass, class T, class Reducer>
void run_passes(const Stream& stream, const Reducer& reducer, const AxisSplit& lines,
                const void* source, const std::int64_t* source_positions, void* target) {
  using Value = typename Reducer::Value;
  Pass<T, Reducer> pass{};
  pass.plan = pass.plan_for(lines);
  pass.reducer = reducer;
  pass.source = static_cast<const T*>(source);
  pass.source_positions = source_positions;
  const AxisSplit rest{lines.outer, pass.plan.values_per_line(), lines.inner};
  if (rest.length == 1) {
    if constexpr (Reducer::has_positions) {
      pass.positions = static_cast<std::int64_t*>(target);
    } else {
      pass.values = static_cast<Value*>(target);
    }
    return pass.submit(stream, lines);
  }
  const std::int64_t count = rest.outer * rest.length * rest.inner;
  const Tensor values = empty({count}, dtype_of<Value>(), stream.device());
  const Tensor positions =
      empty({Reducer::has_positions ? count : 0}, DType::int64, stream.device());
  pass.values = values.data<Value>();
  pass.positions = positions.data<std::int64_t>();
  pass.submit(stream, lines);
  run_passes<Pass, Value>(stream, reducer, rest, pass.values, pass.positions, target);
}

template <template <class, class> class Pass>
void reduce(const Stream& stream, const ReduceJob& job) {
  visit_stored(job.dtype, [&]<class T>() {
    const auto with = [&](const auto& reducer) {
      run_passes<Pass, T>(stream, reducer, job.lines, job.source, nullptr, job.target);
    };
    const Reduction kind = job.reduction;
    switch (kind) {
      case Reduction::sum:
      case Reduction::prod:
        return with(Values<Total<T>, Op::add, Op::multiply>{kind == Reduction::sum});
      case Reduction::min:
      case Reduction::max:
        return with(Values<Computed<T>, Op::minimum, Op::maximum>{kind == Reduction::min});
      case Reduction::argmin:
      case Reduction::argmax: return with(Positions<Computed<T>>{kind == Reduction::argmin});
    }
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
