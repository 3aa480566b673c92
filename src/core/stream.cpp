#include <pumice/stream.hpp>

#include <list>
#include <map>
#include <tuple>

#include "core/mutex.hpp"
#include "core/stream_state.hpp"

namespace pumice {
namespace {

thread_local const StreamScope* innermost_scope = nullptr;

/// An event after work that may have reported bad input, which waiting for it raises.
struct CheckedEvent final : detail::EventState {
  CheckedEvent(Stream checked, std::shared_ptr<EventState> event)
      : stream(std::move(checked)), plain(std::move(event)) {}
  bool is_complete() override { return plain == nullptr || plain->is_complete(); }
  void synchronize() override {
    if (plain != nullptr) plain->synchronize();
    detail::check_faults_now(stream);
  }
  void* native() override { return plain != nullptr ? plain->native() : nullptr; }

  Stream stream;
  std::shared_ptr<EventState> plain;
};

/// Ending a stream waits for its work, so those that wrap a queue for a single call are kept for a
/// while. A `cudaStream_t` cannot be kept, since its owner may destroy it.
void keep_among_latest(const Stream& stream) {
  constexpr std::size_t most_kept = 32;
  static auto& mutex = *new detail::Mutex;
  static auto& latest = *new std::list<Stream>;
  std::list<Stream> ended;
  const std::scoped_lock lock(mutex);
  latest.remove(stream);
  latest.push_back(stream);
  if (latest.size() > most_kept) ended.splice(ended.end(), latest, latest.begin());
}

}  // namespace

namespace detail {

StreamState::StreamState(DeviceState& owner, std::shared_ptr<void> handle)
    : device(owner), native(std::move(handle)) {
  device.pool.add_cache(cache);
}

StreamState::~StreamState() {
  device.pool.remove_cache(cache);
  if (words != nullptr && !is_exiting())
    device.backend.deallocate(device.info.device.index(), words);
  // Releasing the handle would call into a runtime that may have shut down, so it is leaked.
  if (is_exiting()) std::ignore = new (std::nothrow) std::shared_ptr<void>(std::move(native));
}

Event StreamState::record_checked(const Stream& stream) {
  Event event = stream.record();
  event.state_ = std::make_shared<CheckedEvent>(stream, std::move(event.state_));
  return event;
}

Backend& backend_of(const Stream& stream) { return StreamState::of(stream).device.backend; }

Event NativeEvents::adopt(DeviceKind kind, void* native) {
  Event event;
  event.state_ = backend_of(kind).adopt_event(native);
  event.kind_ = kind;
  return event;
}

void* NativeEvents::of(const Event& event, DeviceKind kind) {
  if (event.state_ != nullptr && event.kind_ == kind) return event.state_->native();
  event.synchronize();
  return nullptr;
}

}  // namespace detail

bool Event::is_complete() const { return state_ == nullptr || state_->is_complete(); }

void Event::synchronize() const {
  if (state_ != nullptr) state_->synchronize();
}

Stream::Stream(Device device) {
  detail::DeviceState& owner = detail::device_state(device);
  *this = detail::StreamState::make(owner, owner.backend.create_stream(device.index()));
}

Stream Stream::adopt(Device device, void* native) {
  detail::DeviceState& owner = detail::device_state(device);
  std::shared_ptr<void> handle = owner.backend.adopt_stream(device.index(), native);

  // One state for each native stream, so that its tensors share a cache and need no events.
  using Key = std::pair<const detail::DeviceState*, void*>;
  static auto& mutex = *new detail::Mutex;
  static auto& adopted = *new std::map<Key, std::weak_ptr<detail::StreamState>>;
  const Key key{&owner, handle.get()};
  Stream stream = [&] {
    const std::scoped_lock lock(mutex);
    if (auto known = adopted[key].lock()) return Stream(std::move(known));
    std::erase_if(adopted, [](const auto& entry) { return entry.second.expired(); });
    Stream made = detail::StreamState::make(owner, std::move(handle));
    adopted[key] = made.state_;
    return made;
  }();
  if (device.kind() == DeviceKind::sycl) keep_among_latest(stream);
  return stream;
}

Device Stream::device() const { return state_->device.info.device; }

void* Stream::native() const { return state_->native.get(); }

Event Stream::record() const {
  Event event;
  event.state_ = state_->device.backend.record(*this);
  event.kind_ = device().kind();
  return event;
}

void Stream::wait(const Event& event) const {
  detail::EventState* plain = event.state_.get();
  if (const auto* checked = dynamic_cast<CheckedEvent*>(plain)) plain = checked->plain.get();
  if (plain == nullptr) return;
  if (event.kind_ == device().kind()) {
    state_->device.backend.wait(*this, *plain);
  } else {
    plain->synchronize();
  }
}

void Stream::synchronize() const {
  state_->device.backend.synchronize(*this);
  detail::check_faults_now(*this);
}

const Stream& current_stream(Device device) {
  for (const StreamScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    if (scope->stream_.device() == device) return scope->stream_;
  }
  return *detail::device_state(device).default_stream;
}

void synchronize(Device device) { current_stream(device).synchronize(); }

StreamScope::StreamScope(Stream stream) : stream_(std::move(stream)), outer_(innermost_scope) {
  innermost_scope = this;
}

StreamScope::~StreamScope() { innermost_scope = outer_; }

}  // namespace pumice
