#pragma once

// For programs with SYCL code of their own. Compile them with `-fsycl`.

#include <sycl/sycl.hpp>

#include <pumice/stream.hpp>

namespace pumice {

/// Completes with `event`. Does not wait.
inline Event from_sycl(sycl::event event) {
  return detail::NativeEvents::adopt(DeviceKind::sycl, &event);
}

/// Completes with `event`. The host waits only for another back end's event.
inline sycl::event to_sycl(const Event& event) {
  void* native = detail::NativeEvents::of(event, DeviceKind::sycl);
  return native != nullptr ? *static_cast<const sycl::event*>(native) : sycl::event();
}

/// A stream for `queue`, which must be in its platform's default context, as tensors are.
///
/// If the queue is out of order, the stream's work is still in order within itself. It waits for
/// the queue's other work only through events, and `queue.wait()` covers it up to its last event.
inline Stream from_sycl(sycl::queue queue) {
  return Stream::adopt(detail::sycl_device_of(&queue), &queue);
}

}  // namespace pumice
