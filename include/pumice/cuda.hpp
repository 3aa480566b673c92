#pragma once

// For programs with CUDA code of their own. Link them with the CUDA runtime.

#include <cuda_runtime.h>

#include <pumice/kernel/check_cuda.hpp>
#include <pumice/stream.hpp>

namespace pumice {

/// Completes with the work that `event` has captured now, so the caller may then record it again
/// or destroy it. Does not wait.
inline Event from_cuda(cudaEvent_t event) {
  return detail::NativeEvents::adopt(DeviceKind::cuda, event);
}

/// A handle to wait for or to query, which is valid while `event` or a copy of it lives. The host
/// waits only for another back end's event.
inline cudaEvent_t to_cuda(const Event& event) {
  void* native = detail::NativeEvents::of(event, DeviceKind::cuda);
  if (native != nullptr) return static_cast<cudaEvent_t>(native);
  static auto* const never_recorded = [] {
    cudaEvent_t made = nullptr;
    detail::check_cuda(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "create an event");
    return made;
  }();
  return never_recorded;
}

}  // namespace pumice
