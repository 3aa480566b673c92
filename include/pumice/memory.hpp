#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include <pumice/device.hpp>
#include <pumice/export.hpp>
#include <pumice/stream.hpp>

namespace pumice {
namespace detail {
class Storage;
}

/// The bytes that a device's pool holds.
struct MemoryStats {
  std::int64_t in_use = 0;       ///< By live tensors.
  std::int64_t peak_in_use = 0;  ///< The most so far.
  std::int64_t reserved = 0;     ///< In use, or cached for reuse.
};

PUMICE_API MemoryStats memory_stats(Device device);

/// Gives the pool's cached blocks back to the system, waiting for work that still uses them.
PUMICE_API void release_cached_memory(Device device);

/// Returns device memory, aligned to 64 bytes, that the deleter releases; or throws. Like the
/// allocators of PyTorch and cudaMallocAsync, it must be ordered by the stream: a block is released
/// while work that uses it may still be queued there. Any thread may release it.
using Allocator = std::function<std::shared_ptr<void>(const Stream& stream, std::size_t bytes)>;

/// For its lifetime, this thread's results and scratch on `device` come from the caller's allocator
/// instead of the pool. They may outlive the scope.
class PUMICE_API AllocatorScope {
 public:
  AllocatorScope(Device device, Allocator allocator);
  ~AllocatorScope();
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;

 private:
  friend class detail::Storage;
  Device device_;
  Allocator allocator_;
  const AllocatorScope* outer_;
};

}  // namespace pumice
