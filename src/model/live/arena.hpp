#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <pumice/memory.hpp>

namespace pumice::detail {

/// Memory for the work of one stream, whose order makes reuse safe. Until `settle`, each block is
/// an allocation of its own, which shows how much is needed. Later blocks come from one slab.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  /// `limit` is in bytes, or 0 for none.
  Arena(Device device, std::int64_t limit) : device_(device), limit_(limit) {}
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Its blocks keep the arena alive. It throws if there is no room.
  Allocator allocator();
  /// Allocates the slab: up to the limit, or else half as much again as was needed so far.
  void settle();
  MemoryStats stats();

 private:
  struct Extent {
    std::byte* start;
    std::int64_t bytes;
  };

  Extent take(std::int64_t bytes);
  void give_back(Extent block) noexcept;
  std::byte* allocate(std::int64_t bytes) const;
  void deallocate(std::byte* start) const noexcept;
  [[noreturn]] void fail_full(std::int64_t bytes) const;

  Device device_;
  std::int64_t limit_;
  std::mutex mutex_;
  Extent slab_{nullptr, 0};
  /// In order of address, and never adjacent.
  std::vector<Extent> gaps_;
  MemoryStats stats_;
};

}  // namespace pumice::detail
