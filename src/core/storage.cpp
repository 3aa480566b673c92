#include "core/storage.hpp"

#include <algorithm>
#include <list>

#include "core/fail.hpp"
#include "core/mutex.hpp"
#include "core/stream_state.hpp"

namespace pumice {
namespace {

thread_local const AllocatorScope* innermost_allocator = nullptr;

}  // namespace

AllocatorScope::AllocatorScope(Device device, Allocator allocator)
    : device_(device), allocator_(std::move(allocator)), outer_(innermost_allocator) {
  innermost_allocator = this;
}

AllocatorScope::~AllocatorScope() { innermost_allocator = outer_; }

}  // namespace pumice

namespace pumice::detail {
namespace {

/// Keeps someone else's memory alive until the work that uses it is done, without waiting.
void release_after(std::vector<Event> uses, std::shared_ptr<void> owner) {
  struct Held {
    std::vector<Event> uses;
    std::shared_ptr<void> owner;
  };
  static auto& mutex = *new Mutex;
  static auto& held = *new std::list<Held>;

  // Destroyed after the lock is released, since an owner's deleter may free other tensors.
  std::list<Held> finished;
  const std::scoped_lock lock(mutex);
  held.push_back({std::move(uses), std::move(owner)});
  for (auto entry = held.begin(); entry != held.end();) {
    const auto candidate = entry++;
    if (std::ranges::all_of(candidate->uses, &Event::is_complete)) {
      finished.splice(finished.end(), held, candidate);
    }
  }
}

}  // namespace

Storage::Storage(const Stream& stream, std::size_t bytes) : home_(stream) {
  for (const auto* scope = innermost_allocator; scope != nullptr; scope = scope->outer_) {
    if (scope->device_ != stream.device()) continue;
    owner_ = scope->allocator_(stream, bytes);
    if (owner_ == nullptr) {
      fail(ErrorKind::out_of_memory, "the caller's allocator gave no block of ", bytes,
           " bytes on ", stream.device());
    }
    is_allocated_by_caller_ = true;
    return;
  }
  StreamState& state = StreamState::of(stream);
  block_ = state.device.pool.take(state.cache, bytes);
}

Storage::Storage(const Stream& stream, std::shared_ptr<void> owner)
    : home_(stream), owner_(std::move(owner)) {}

Storage::~Storage() {
  std::vector<Event> uses;
  if (!is_exiting() && !home_.device().is_host()) {
    try {
      for (const Stream& stream : other_streams_) uses.push_back(stream.record());
      if (owner_ != nullptr) {
        if (!is_allocated_by_caller_) uses.push_back(home_.record());
        if (!uses.empty()) release_after(std::move(uses), std::move(owner_));
        return;
      }
    } catch (const Error&) {
      return;  // The device has failed. Leaking is safe, and its next op reports the failure.
    }
  }
  if (block_.data == nullptr) return;
  StreamState& state = StreamState::of(home_);
  state.device.pool.give_back(state.cache, block_, std::move(uses));
}

void Storage::record_other_use(const Stream& stream) {
  if (stream.device().is_host()) return;
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(other_streams_, stream) == other_streams_.end()) {
    other_streams_.push_back(stream);
  }
}

}  // namespace pumice::detail
