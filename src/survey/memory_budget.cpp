#include "survey/memory_budget.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "core/fail.hpp"
#include "core/integer_math.hpp"
#include "core/registry.hpp"

namespace pumice::detail {
namespace {

struct Block {
  Device device;
  std::int64_t bytes = 0;
  void* data = nullptr;

  /// The heap may keep what is freed, so large blocks of the host's come straight from the system.
  bool is_mapped() const { return device.is_host() && bytes >= 1 << 16; }
};

void* allocate(const Block& block) {
  if (!block.is_mapped()) {
    return device_state(block.device).backend.allocate(block.device.index(), block.bytes);
  }
  void* data =
      mmap(nullptr, block.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, block.bytes, MADV_HUGEPAGE);
  return data;
}

void release(const Block& block) {
  if (block.is_mapped()) {
    munmap(block.data, block.bytes);
  } else if (!is_exiting()) {
    device_state(block.device).backend.deallocate(block.device.index(), block.data);
  }
}

}  // namespace

/// Keeps freed blocks for requests of the same size, which a network's layers mostly make. Blocks
/// may outlive the budget, as a filter's packed weights do.
class MemoryBudget::BlockPool {
 public:
  static Allocator allocator(const std::shared_ptr<BlockPool>& pool) {
    return [pool](const Stream& stream, std::size_t bytes) {
      const Block block = pool->take(stream.device(), static_cast<std::int64_t>(bytes));
      return std::shared_ptr<void>(block.data, [pool, block](void*) { pool->give_back(block); });
    };
  }

  void restart(std::int64_t limit) {
    const std::scoped_lock lock(mutex_);
    limit_ = limit;
    peak_ = in_use();
    shrink_cache_to(0);
  }

  std::int64_t in_use() const { return in_use_; }
  std::int64_t peak() const { return peak_; }

 private:
  Block take(Device device, std::int64_t bytes) {
    constexpr std::int64_t grain = 256;
    Block block{device, round_up(bytes + 1, grain)};
    const std::scoped_lock lock(mutex_);
    if (block.bytes > limit_ - in_use_) fail(ErrorKind::out_of_memory, "its points do not fit");
    const auto cached = std::ranges::find_if(cache_, [&](const Block& other) {
      return other.bytes == block.bytes && other.device == device;
    });
    if (cached != cache_.end()) {
      block = *cached;
      cache_.erase(cached);
      cached_ -= block.bytes;
    } else {
      shrink_cache_to(std::min(limit_ - in_use_ - block.bytes, peak()));
      block.data = allocate(block);
      if (block.data == nullptr) fail(ErrorKind::out_of_memory, "out of memory on ", device);
    }
    in_use_ += block.bytes;
    peak_ = std::max(peak(), in_use());
    return block;
  }

  void give_back(const Block& block) {
    const std::scoped_lock lock(mutex_);
    in_use_ -= block.bytes;
    cached_ += block.bytes;
    cache_.push_back(block);
    shrink_cache_to(limit_ - in_use_);
  }

  /// Releases the oldest blocks first.
  void shrink_cache_to(std::int64_t bytes) {
    constexpr std::int64_t max_blocks = 256;
    auto kept = cache_.begin();
    for (; kept != cache_.end() && (cached_ > bytes || cache_.end() - kept > max_blocks); ++kept) {
      release(*kept);
      cached_ -= kept->bytes;
    }
    cache_.erase(cache_.begin(), kept);
  }

  std::mutex mutex_;
  std::vector<Block> cache_;
  std::int64_t limit_ = 0;
  std::atomic<std::int64_t> in_use_ = 0;
  std::atomic<std::int64_t> peak_ = 0;
  std::int64_t cached_ = 0;
};

MemoryBudget::MemoryBudget(Device device, std::int64_t limit)
    : pool_(std::make_shared<BlockPool>()),
      host_(Device(), BlockPool::allocator(pool_)),
      device_(device, BlockPool::allocator(pool_)) {
  restart(limit);
}

MemoryBudget::~MemoryBudget() { restart(0); }

void MemoryBudget::restart(std::int64_t limit) {
  pool_->restart(limit);
  malloc_trim(0);
}

std::int64_t MemoryBudget::in_use() const { return pool_->in_use(); }

std::int64_t MemoryBudget::peak() const { return pool_->peak(); }

}  // namespace pumice::detail
