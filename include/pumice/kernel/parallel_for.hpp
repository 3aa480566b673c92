#pragma once

// A file's kernels reach the CPU, and also CUDA if nvcc compiles it or SYCL if `icpx -fsycl` does.
// Any other device is an error.
//
// Both forms build `Functor(arguments...)` and call its `PUMICE_HD operator()` in any order,
// on the device's current stream, once the events in `after` are complete. They return the event of
// the kernel's end. The functor is copied byte for byte to the device, and must not throw. If its
// operator is not `const`, each call has a fresh copy.

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include <pumice/kernel/indexer.hpp>
#include <pumice/kernel/launch_device.hpp>
#include <pumice/kernel/launch_walk.hpp>
#include <pumice/stream.hpp>

namespace pumice::detail {

/// Checks that code compiled for `reach` can run `count` items on `device`, and returns the current
/// stream there, held back by `after`.
PUMICE_API const Stream& begin_launch(Device device, DeviceKind reach, std::int64_t count,
                                      const std::vector<Event>& after);

template <class Functor, class... Arguments>
Functor make_functor(Arguments&&... arguments) {
  static_assert(std::is_trivially_copyable_v<Functor>,
                "a functor holds pointers and numbers, not tensors or containers");
  if constexpr (std::is_aggregate_v<Functor>) {
    return Functor{std::forward<Arguments>(arguments)...};
  } else {
    return Functor(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace pumice::detail

namespace pumice::kernel {
inline namespace PUMICE_TARGET {

/// Calls `functor(i)` for each `std::int64_t i` below `count`. If its pointers lead to tensors that
/// were made on another stream, call `Tensor::record_use` on them.
template <class Functor, class... Arguments>
Event parallel_for(Device device, std::int64_t count, const std::vector<Event>& after,
                   Arguments&&... arguments) {
  const detail::VisitIndex<Functor> functor{
      detail::make_functor<Functor>(std::forward<Arguments>(arguments)...)};
  const Stream& stream = detail::begin_launch(device, detail::PUMICE_TARGET::reach, count, after);
  if (device.is_host()) {
    detail::launch_on_cpu(count, functor, 1);
  } else {
    detail::PUMICE_TARGET::launch_on_device(stream, count, functor);
  }
  return stream.record();
}

/// Calls `functor(elements...)` at each position, with a reference to each tensor's element there,
/// or `functor(LinearIndex, elements...)` if it takes that. An output may be the very same view as
/// an input, so read all inputs before writing.
template <class Functor, class... Elements, class... Arguments>
Event parallel_for(const Indexer<Elements...>& indexer, const std::vector<Event>& after,
                   Arguments&&... arguments) {
  constexpr int operand_count = sizeof...(Elements);
  const auto functor = detail::make_functor<Functor>(std::forward<Arguments>(arguments)...);
  auto operands = operands_of(indexer);
  const std::int64_t count = operands[0].tensor.size();
  const Stream& stream =
      detail::begin_launch(indexer.device(), detail::PUMICE_TARGET::reach, count, after);
  if (count == 0) return stream.record();

  detail::prepare_operands(operands);
  std::array<const Tensor*, operand_count> tensors{};
  for (int k = 0; k < operand_count; ++k) tensors[k] = &operands[k].tensor;
  const auto walk = detail::make_walk<operand_count>(
      tensors, detail::wants_index<Functor, Elements...> ? detail::WalkOrder::row_major
                                                         : detail::WalkOrder::fastest);
  if (indexer.device().is_host()) {
    detail::walk_on_cpu<Elements...>(walk, functor);
  } else {
    const detail::VisitElement<Functor, Elements...> visit{detail::Locator(walk), functor};
    detail::PUMICE_TARGET::launch_on_device(stream, count, visit);
  }
  return stream.record();
}

}  // namespace PUMICE_TARGET
}  // namespace pumice::kernel
