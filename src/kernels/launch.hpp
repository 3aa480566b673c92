#pragma once

// What a portable kernel file includes. Each back end compiles every such file once.

#include <cstdint>

#include <pumice/kernel/target.hpp>

#if defined(PUMICE_TARGET_CUDA)
#include <pumice/kernel/launch_cuda.hpp>
#elif defined(PUMICE_TARGET_SYCL)
#include <pumice/kernel/launch_sycl.hpp>
#else
#include <pumice/kernel/launch_cpu.hpp>
#endif

#include "kernels/families.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// Calls `functor(i)` for each i below `count`, in any order. `cost` is roughly the number of
/// simple operations in one call; it decides when the CPU uses threads.
template <class Functor>
void launch([[maybe_unused]] const Stream& stream, std::int64_t count, const Functor& functor,
            [[maybe_unused]] std::int64_t cost = 1) {
#if defined(PUMICE_TARGET_CUDA)
  launch_on_cuda(stream, count, functor);
#elif defined(PUMICE_TARGET_SYCL)
  launch_on_sycl(stream, count, functor);
#else
  launch_on_cpu(count, functor, cost);
#endif
}

}  // namespace pumice::detail::PUMICE_TARGET
