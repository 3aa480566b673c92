#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "core/registry.hpp"
#include "core/stream_words.hpp"

namespace pumice::detail {

class StreamState {
 public:
  StreamState(DeviceState& owner, std::shared_ptr<void> handle);
  ~StreamState();
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;

  static Stream make(DeviceState& owner, std::shared_ptr<void> handle) {
    return Stream(std::make_shared<StreamState>(owner, std::move(handle)));
  }
  static StreamState& of(const Stream& stream) { return *stream.state_; }

  /// An event whose `synchronize` checks the fault words too.
  static Event record_checked(const Stream& stream);

  DeviceState& device;
  std::shared_ptr<void> native;
  Pool::Cache cache;

  std::once_flag words_made;
  FaultWords* words = nullptr;
  std::atomic<FaultCheck> pending_check = nullptr;
};

}  // namespace pumice::detail
