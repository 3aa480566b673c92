#pragma once

// What a device's reduction holds, and how it joins two of those.

#include "kernels/tensor/reducers.hpp"

namespace pumice::detail {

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

/// Calls `visit(reducer)` with the one for a reduction of elements of type `T`.
template <class T, class Visit>
void visit_reducer(Reduction reduction, const Visit& visit) {
  if (reduction == Reduction::sum || reduction == Reduction::prod) {
    visit(Values<Total<T>, Op::add, Op::multiply>{reduction == Reduction::sum});
  } else if (reduction == Reduction::min || reduction == Reduction::max) {
    visit(Values<Computed<T>, Op::minimum, Op::maximum>{reduction == Reduction::min});
  } else {
    visit(Positions<Computed<T>>{reduction == Reduction::argmin});
  }
}

}  // namespace pumice::detail
