#pragma once

#include <cstdint>
#include <memory>

#include <pumice/memory.hpp>

namespace pumice::detail {

/// For its lifetime, this thread's tensors on the host and on one device share a limit. An
/// allocation past it throws an Error of the kind `out_of_memory`.
class MemoryBudget {
 public:
  MemoryBudget(Device device, std::int64_t limit);
  ~MemoryBudget();
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;

  /// Sets the limit, gives all unused memory back to the system, and resets the peak.
  void restart(std::int64_t limit);
  std::int64_t in_use() const;
  std::int64_t peak() const;

 private:
  class BlockPool;
  std::shared_ptr<BlockPool> pool_;
  AllocatorScope host_;
  AllocatorScope device_;
};

}  // namespace pumice::detail
