#pragma once

#include <memory>

#include <pumice/device.hpp>
#include <pumice/export.hpp>

namespace pumice {
namespace detail {
class EventState;
struct NativeEvents;
class StreamState;
}  // namespace detail

/// A point in a stream's work. A default-made event is already complete.
class PUMICE_API Event {
 public:
  Event() = default;
  bool is_complete() const;
  /// Blocks the host until the work before the event is done.
  void synchronize() const;

 private:
  friend class Stream;
  friend struct detail::NativeEvents;
  friend class detail::StreamState;
  std::shared_ptr<detail::EventState> state_;
  DeviceKind kind_ = DeviceKind::cpu;
};

/// An in-order queue of work on one device. Copies name the same queue. CPU streams finish each op
/// before it returns.
///
/// Ordering work between streams is the caller's job, with events. Memory is safe regardless: a
/// tensor's storage is reused only after every stream that an op used it on has passed that use.
class PUMICE_API Stream {
 public:
  /// Makes a new stream.
  explicit Stream(Device device);
  /// Wraps the caller's `cudaStream_t`, or a pointer to a `sycl::queue` as `from_sycl` takes it. A
  /// CUDA stream must outlive the result and every tensor made on it.
  static Stream adopt(Device device, void* native);

  Device device() const;
  /// The `cudaStream_t`, or a pointer to an in-order `sycl::queue`; null on the CPU.
  void* native() const;

  /// An event that completes with the work submitted so far.
  Event record() const;
  /// Holds later work until `event` completes. The host waits only for another back end's event.
  void wait(const Event& event) const;
  /// Blocks the host until all submitted work is done.
  void synchronize() const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend class detail::StreamState;
  explicit Stream(std::shared_ptr<detail::StreamState> state) : state_(std::move(state)) {}
  std::shared_ptr<detail::StreamState> state_;
};

/// The stream that this thread's ops on `device` go to: that of the innermost StreamScope, or else
/// the device's default stream, which all threads share. Valid until that scope ends.
PUMICE_API const Stream& current_stream(Device device);

/// Waits for the current stream of `device`.
PUMICE_API void synchronize(Device device);

/// Makes `stream` this thread's current stream on its device, for the scope's lifetime.
class PUMICE_API StreamScope {
 public:
  explicit StreamScope(Stream stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  friend const Stream& current_stream(Device device);
  Stream stream_;
  const StreamScope* outer_;
};

namespace detail {

/// Each is a `cudaEvent_t`, or a pointer to a `sycl::event`.
struct PUMICE_API NativeEvents {
  static Event adopt(DeviceKind kind, void* native);
  /// Null if the event is complete. The host waits for one of another kind.
  static void* of(const Event& event, DeviceKind kind);
};

}  // namespace detail

}  // namespace pumice
