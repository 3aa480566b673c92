#pragma once

#include <cstdint>

#include <pumice/device.hpp>
#include <pumice/export.hpp>

namespace pumice {

/// The bytes that a device's pool holds.
struct MemoryStats {
  std::int64_t in_use = 0;       ///< By live tensors.
  std::int64_t peak_in_use = 0;  ///< The most so far.
  std::int64_t reserved = 0;     ///< In use, or cached for reuse.
};

PUMICE_API MemoryStats memory_stats(Device device);

/// Gives the pool's cached blocks back to the system, waiting for work that still uses them.
PUMICE_API void release_cached_memory(Device device);

}  // namespace pumice
