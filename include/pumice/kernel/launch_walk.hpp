#pragma once

// Calls a functor with a reference to one element of each operand of a walk.

#include <cstdint>
#include <type_traits>
#include <utility>

#include <pumice/kernel/indexer.hpp>
#include <pumice/kernel/launch_cpu.hpp>
#include <pumice/kernel/walk.hpp>

namespace pumice::detail {

/// A functor that could take either form goes without the index.
template <class Functor, class... Elements>
inline constexpr bool wants_index =
    std::conjunction_v<std::negation<std::is_invocable<Functor&, Elements&...>>,
                       std::is_invocable<Functor&, kernel::LinearIndex, Elements&...>>;

/// A functor that can change itself gets a fresh copy for each call, so that no result depends on
/// the order of the calls.
template <class Functor, class... Arguments>
PUMICE_HD PUMICE_IN_KERNEL inline void call_functor(const Functor& functor,
                                                    Arguments&&... arguments) {
  if constexpr (!std::is_invocable_v<const Functor&, Arguments...>) {
    Functor copy = functor;
    copy(static_cast<Arguments&&>(arguments)...);
  } else {
    functor(static_cast<Arguments&&>(arguments)...);
  }
}

template <class Functor, class... Elements>
PUMICE_HD PUMICE_IN_KERNEL inline void call_on_elements(const Functor& functor,
                                                        [[maybe_unused]] std::int64_t index,
                                                        Elements&... elements) {
  if constexpr (wants_index<Functor, Elements...>) {
    call_functor(functor, kernel::LinearIndex{index}, elements...);
  } else {
    call_functor(functor, elements...);
  }
}

template <class Functor>
struct VisitIndex {
  Functor functor;

  PUMICE_HD PUMICE_IN_KERNEL void operator()(std::int64_t index) const {
    call_functor(functor, index);
  }
};

/// For a device: one element for each index.
template <class Functor, class... Elements>
struct VisitElement {
  static constexpr int operands = sizeof...(Elements);
  Locator<operands> locator;
  Functor functor;

  PUMICE_HD PUMICE_IN_KERNEL void operator()(std::int64_t index) const {
    visit(index, std::make_integer_sequence<int, operands>());
  }

  template <int... K>
  PUMICE_HD PUMICE_IN_KERNEL void visit(std::int64_t index,
                                        std::integer_sequence<int, K...> /*operands*/) const {
    char* at[operands] = {locator.walk.data[K]...};
    locator.unravel(index, [&](int axis, std::int64_t position) PUMICE_IN_KERNEL {
      ((at[K] += position * locator.walk.strides[K][axis]), ...);
    });
    call_on_elements(functor, index, *reinterpret_cast<Elements*>(at[K])...);
  }
};

/// For the CPU: elements `begin` to `end` in order, a row at a time.
template <class... Elements, class Functor, int... K>
void visit_range(const Locator<sizeof...(K)>& locator, std::int64_t begin, std::int64_t end,
                 const Functor functor, std::integer_sequence<int, K...> /*operands*/) {
  const auto& walk = locator.walk;
  const std::int64_t step[] = {walk.strides[K][0]...};
  const bool dense = ((step[K] == sizeof(Elements)) && ...);
  std::int64_t position[max_dims] = {};
  char* row[] = {walk.data[K]...};
  const auto move = [&](int axis, std::int64_t by) {
    position[axis] += by;
    ((row[K] += by * walk.strides[K][axis]), ...);
  };
  std::int64_t rest = begin;
  for (int axis = 0; axis < walk.ndim; ++axis) move(axis, locator.sizes[axis].peel(rest));
  std::int64_t first = position[0];
  move(0, -first);
  for (std::int64_t left = end - begin;; first = 0) {
    const std::int64_t last = left < walk.shape[0] - first ? first + left : walk.shape[0];
    const std::int64_t row_index = end - left - first;
    if (dense) {
      for (auto i = first; i < last; ++i) {
        call_on_elements(functor, row_index + i, reinterpret_cast<Elements*>(row[K])[i]...);
      }
    } else {
      for (auto i = first; i < last; ++i) {
        call_on_elements(functor, row_index + i,
                         *reinterpret_cast<Elements*>(row[K] + i * step[K])...);
      }
    }
    left -= last - first;
    if (left == 0) return;
    int axis = 1;
    for (; position[axis] + 1 == walk.shape[axis]; ++axis) move(axis, -position[axis]);
    move(axis, 1);
  }
}

template <class... Elements, class Functor>
void walk_on_cpu(const Walk<sizeof...(Elements)>& walk, const Functor& functor,
                 std::int64_t grain = operations_per_range) {
  const Locator<sizeof...(Elements)> locator(walk);
  for_each_range(walk.count, grain, [&](std::int64_t begin, std::int64_t end) {
    visit_range<Elements...>(locator, begin, end, functor,
                             std::make_integer_sequence<int, sizeof...(Elements)>());
  });
}

}  // namespace pumice::detail
