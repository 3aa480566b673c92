#include "core/pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <string_view>

#include "core/fail.hpp"
#include "core/registry.hpp"

namespace pumice {
namespace detail {
namespace {

// Sizes are 4, 5, 6 or 7 times a power of two, from 256 bytes up, so rounding wastes under a fifth.
constexpr int smallest_step_bits = 6;

std::int64_t class_bytes(int size_class) {
  return std::int64_t{4 + size_class % 4} << (smallest_step_bits + size_class / 4);
}

int class_of(std::size_t bytes) {
  if (bytes <= static_cast<std::size_t>(class_bytes(0))) return 0;
  const int step_bits = static_cast<int>(std::bit_width(bytes - 1)) - 3;
  return (step_bits - smallest_step_bits) * 4 + static_cast<int>((bytes - 1) >> step_bits) - 3;
}

// A request may take a cached block of up to twice its size.
constexpr int classes_searched = 5;
constexpr std::int64_t cache_allowance = std::int64_t{256} << 20;
constexpr std::size_t largest_request = std::size_t{1} << 56;

bool caching_is_on() {
  const char* setting = std::getenv("PUMICE_POOL");
  return setting == nullptr || std::string_view(setting) != "off";
}

// A child forked while another thread held the host pool's lock could never take it.
void keep_unlocked_across_fork(std::mutex& mutex) {
  static std::mutex* const guarded = &mutex;
  pthread_atfork([] { guarded->lock(); }, [] { guarded->unlock(); }, [] { guarded->unlock(); });
}

}  // namespace

Pool::Pool(Backend& backend, Device device)
    : backend_(backend), device_(device), caching_(caching_is_on()) {
  if (device.is_host()) keep_unlocked_across_fork(mutex_);
}

void Pool::add_cache(Cache& cache) {
  const std::scoped_lock lock(mutex_);
  caches_.push_back(&cache);
}

void Pool::remove_cache(Cache& cache) noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase(caches_, &cache);
  std::erase_if(deferred_, [&](const Deferred& entry) {
    if (entry.cache == &cache) cache.free[entry.block.size_class].push_back(entry.block.data);
    return entry.cache == &cache;
  });
  release(cache);
}

Pool::Block Pool::take(Cache& cache, std::size_t bytes) {
  if (bytes > largest_request) {
    fail(ErrorKind::out_of_memory, "cannot allocate ", bytes, " bytes on ", device_);
  }
  Block block{nullptr, class_of(bytes)};
  const std::scoped_lock lock(mutex_);
  if (!deferred_.empty()) collect_deferred();
  for (int found = block.size_class; found < block.size_class + classes_searched; ++found) {
    if (cache.free[found].empty()) continue;
    block = {cache.free[found].back(), found};
    cache.free[found].pop_back();
    break;
  }
  const std::int64_t size = class_bytes(block.size_class);
  if (block.data == nullptr) {
    // Work whose sizes keep drifting would otherwise strand blocks in every class.
    const std::int64_t needed = std::max(stats_.peak_in_use, stats_.in_use + size);
    if (stats_.reserved + size > 2 * needed + cache_allowance) release_all();
    block.data = allocate(caching_ ? static_cast<std::size_t>(size) : bytes);
    stats_.reserved += size;
  }
  stats_.in_use += size;
  stats_.peak_in_use = std::max(stats_.peak_in_use, stats_.in_use);
  return block;
}

void Pool::give_back(Cache& cache, Block block, std::vector<Event> other_uses) noexcept {
  const std::scoped_lock lock(mutex_);
  stats_.in_use -= class_bytes(block.size_class);
  if (caching_ && !other_uses.empty()) {
    deferred_.push_back({&cache, block, std::move(other_uses)});
    return;
  }
  cache.free[block.size_class].push_back(block.data);
  if (!caching_) release(cache);
}

void Pool::release_cached() {
  const std::scoped_lock lock(mutex_);
  release_all();
}

MemoryStats Pool::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Pool::collect_deferred() {
  std::erase_if(deferred_, [](const Deferred& entry) {
    const bool idle = std::ranges::all_of(entry.other_uses, &Event::is_complete);
    if (idle) entry.cache->free[entry.block.size_class].push_back(entry.block.data);
    return idle;
  });
}

void Pool::release(Cache& cache) noexcept {
  for (int size_class = 0; size_class < size_classes; ++size_class) {
    for (void* data : cache.free[size_class]) {
      if (!is_exiting()) backend_.deallocate(device_.index(), data);
      stats_.reserved -= class_bytes(size_class);
    }
    cache.free[size_class].clear();
  }
}

void Pool::release_all() {
  for (const Deferred& entry : deferred_) {
    entry.cache->free[entry.block.size_class].push_back(entry.block.data);
  }
  deferred_.clear();
  for (Cache* cache : caches_) release(*cache);
}

void* Pool::allocate(std::size_t bytes) {
  if (void* data = backend_.allocate(device_.index(), bytes)) return data;
  release_all();
  if (void* data = backend_.allocate(device_.index(), bytes)) return data;
  constexpr int mebibyte_bits = 20;
  fail(ErrorKind::out_of_memory, "out of memory on ", device_, ": cannot allocate ",
       bytes >> mebibyte_bits, " MiB, with ", stats_.in_use >> mebibyte_bits, " MiB in use");
}

}  // namespace detail

MemoryStats memory_stats(Device device) { return detail::device_state(device).pool.stats(); }

void release_cached_memory(Device device) { detail::device_state(device).pool.release_cached(); }

}  // namespace pumice
