#pragma once

#include <cstdint>

#include <pumice/export.hpp>

namespace pumice::detail {

using RangeFunction = void (*)(const void* context, std::int64_t begin, std::int64_t end);

/// Covers [0, count) with disjoint ranges, on the CPU back end's threads. A range is worth a thread
/// once it has `grain` items. The function must not throw.
PUMICE_API void run_ranges(std::int64_t count, std::int64_t grain, RangeFunction function,
                           const void* context);

template <class Body>
void for_each_range(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count <= grain) {
    if (count > 0) body(std::int64_t{0}, count);
    return;
  }
  run_ranges(
      count, grain,
      [](const void* context, std::int64_t begin, std::int64_t end) {
        (*static_cast<const Body*>(context))(begin, end);
      },
      &body);
}

/// Simple operations that pay for waking a thread.
inline constexpr std::int64_t operations_per_range = 1 << 15;

template <class Functor>
void launch_on_cpu(std::int64_t count, const Functor& functor, std::int64_t cost) {
  const std::int64_t grain = cost < operations_per_range ? operations_per_range / cost : 1;
  for_each_range(count, grain, [&functor](std::int64_t begin, std::int64_t end) {
    // The loop's stores cannot alias a local copy, so its fields stay in registers.
    const Functor local = functor;
    for (std::int64_t i = begin; i < end; ++i) local(i);
  });
}

}  // namespace pumice::detail
