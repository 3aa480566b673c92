#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <sycl/sycl.hpp>

namespace pumice::detail {

/// Gives `queue` an empty kernel that depends on `event`. A barrier would hold back all later work
/// of an out-of-order queue, and would block the host if the event is behind a host task.
inline void follow(sycl::queue& queue, const sycl::event& event) {
  queue.single_task(event, [] {});
}

/// A stream's queue, which is always in order.
struct StreamQueue : sycl::queue {
  /// The caller's out-of-order queue, if this one stands in for it.
  std::optional<sycl::queue> stands_for;

  sycl::event record() {
    sycl::event done = ext_oneapi_submit_barrier();
    if (stands_for) follow(*stands_for, done);
    return done;
  }
};

/// One device's queues that may have work.
class Queues {
 public:
  explicit Queues(const sycl::device& device)
      : device_(device), context_(device.get_platform().ext_oneapi_get_default_context()) {}

  const sycl::device& device() const { return device_; }
  const sycl::context& context() const { return context_; }

  std::shared_ptr<sycl::queue> create() {
    const std::scoped_lock lock(mutex_);
    return track({make_queue(), {}});
  }

  /// Gives one handle for each distinct queue.
  std::shared_ptr<sycl::queue> adopt(const sycl::queue& queue) {
    const std::scoped_lock lock(mutex_);
    for (const auto& known : queues_) {
      auto handle = known.lock();
      if (handle != nullptr && (*handle == queue || handle->stands_for == queue)) return handle;
    }
    return queue.is_in_order() ? track({queue, {}}) : track({make_queue(), queue});
  }

  void wait() {
    const std::scoped_lock lock(mutex_);
    for (const auto& known : queues_) {
      if (const auto queue = known.lock()) queue->wait();
    }
  }

 private:
  sycl::queue make_queue() const {
    const auto rethrow_first = [](const sycl::exception_list& errors) {
      if (errors.size() > 0) std::rethrow_exception(*errors.begin());
    };
    return {context_, device_, rethrow_first, sycl::property::queue::in_order()};
  }

  /// Releasing a handle waits, so untracked queues have no work.
  std::shared_ptr<StreamQueue> track(const StreamQueue& queue) {
    std::erase_if(queues_, [](const auto& known) { return known.expired(); });
    std::shared_ptr<StreamQueue> handle(new StreamQueue(queue), [](StreamQueue* owned) {
      const std::unique_ptr<StreamQueue> released(owned);
      try {
        released->wait();
      } catch (const sycl::exception&) {
        return;  // The device has failed, and its next op says so.
      }
    });
    queues_.push_back(handle);
    return handle;
  }

  sycl::device device_;
  sycl::context context_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<StreamQueue>> queues_;
};

}  // namespace pumice::detail
