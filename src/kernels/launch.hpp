#pragma once

// What a portable kernel file includes. Each back end compiles every such file once.

#include <cstdint>

#include <pumice/kernel/launch_cpu.hpp>
#include <pumice/kernel/launch_device.hpp>

#include "core/device_code.hpp"
#include "kernels/families.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// Calls `functor(i)` for each i below `count`, in any order. `cost` is roughly the number of
/// simple operations in one call; it decides when the CPU uses threads.
template <class Functor>
void launch([[maybe_unused]] const Stream& stream, std::int64_t count, const Functor& functor,
            [[maybe_unused]] std::int64_t cost = 1) {
  if constexpr (runs_on_host) {
    launch_on_cpu(count, functor, cost);
  } else {
    launch_on_device(stream, count, functor);
  }
}

}  // namespace pumice::detail::PUMICE_TARGET
