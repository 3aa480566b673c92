#pragma once

#include <atomic>
#include <mutex>

namespace pumice::detail {

/// How many forks lie between the first process and this one.
extern std::atomic<unsigned> fork_depth;

/// A mutex that is free in a forked child, even if a thread that the child lacks was holding it.
/// What it guards must make sense at any point, as a cache does that is filled in one last step.
class Mutex {
 public:
  void lock() {
    if (depth_.load(std::memory_order_acquire) != fork_depth.load(std::memory_order_relaxed))
      renew();
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  void renew();

  std::mutex mutex_;
  std::atomic<unsigned> depth_{fork_depth.load(std::memory_order_relaxed)};
};

}  // namespace pumice::detail
