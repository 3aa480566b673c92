#pragma once

#include <memory>

#include "core/registry.hpp"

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

  DeviceState& device;
  std::shared_ptr<void> native;
  Pool::Cache cache;
};

}  // namespace pumice::detail
