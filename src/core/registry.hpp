#pragma once

#include <optional>

#include "core/backend.hpp"
#include "core/pool.hpp"

namespace pumice::detail {

/// What the process keeps for one device. It is never destroyed.
struct DeviceState {
  Backend& backend;
  const DeviceInfo& info;
  Pool pool;
  std::optional<Stream> default_stream;
};

/// Loads the device's back end at first use. Throws, with the reason, if the device is missing.
DeviceState& device_state(Device device);

/// Throws, with the reason, if it has no device.
Backend& backend_of(DeviceKind kind);

/// Whether the process has begun to exit, after which a plug-in's runtime may be gone.
bool is_exiting();

}  // namespace pumice::detail
