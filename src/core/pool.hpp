#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <vector>

#include <pumice/memory.hpp>
#include <pumice/stream.hpp>

#include "core/backend.hpp"

namespace pumice::detail {

/// A device's caching allocator. A freed block goes straight back to the stream it was made on,
/// whose order makes reuse safe, so freeing never waits.
///
/// `PUMICE_POOL=off` makes every block an exact allocation of its own, for memory checkers.
class Pool {
 public:
  struct Block {
    void* data = nullptr;
    int size_class = 0;
  };

  static constexpr int size_classes = 4 * 56;

  /// One stream's free blocks.
  struct Cache {
    std::array<std::vector<void*>, size_classes> free;
  };

  Pool(Backend& backend, Device device);

  void add_cache(Cache& cache);
  void remove_cache(Cache& cache) noexcept;

  Block take(Cache& cache, std::size_t bytes);
  /// `other_uses` are events on other streams that must complete before the block is reused.
  void give_back(Cache& cache, Block block, std::vector<Event> other_uses) noexcept;

  void release_cached();
  MemoryStats stats();

 private:
  struct Deferred {
    Cache* cache;
    Block block;
    std::vector<Event> other_uses;
  };

  void collect_deferred();
  void release(Cache& cache) noexcept;
  void release_all();
  void* allocate(std::size_t bytes);

  Backend& backend_;
  Device device_;
  bool caching_;
  std::mutex mutex_;
  std::vector<Cache*> caches_;
  std::vector<Deferred> deferred_;
  MemoryStats stats_;
};

}  // namespace pumice::detail
