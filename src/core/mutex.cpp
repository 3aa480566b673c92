#include "core/mutex.hpp"

#include <pthread.h>

#include <memory>

namespace pumice::detail {
namespace {

std::mutex renewal;

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  std::construct_at(&renewal);
  ++fork_depth;
});

}  // namespace

std::atomic<unsigned> fork_depth{0};

void Mutex::renew() {
  const std::scoped_lock lock(renewal);
  if (depth_ == fork_depth) return;
  std::construct_at(&mutex_);
  depth_ = fork_depth.load();
}

}  // namespace pumice::detail
