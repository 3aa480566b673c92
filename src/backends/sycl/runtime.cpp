#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "backends/sycl/uploads.hpp"
#include "core/fail.hpp"
#include "core/jobs/conv.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t block_alignment = 256;

class SyclEvent final : public EventState {
 public:
  explicit SyclEvent(sycl::event event) : event_(std::move(event)) {}

  bool is_complete() override {
    return check_sycl("query an event", [&] { return has_finished(event_); });
  }
  void synchronize() override {
    check_sycl("finish its work", [&] { event_.wait_and_throw(); });
  }
  const sycl::event& handle() const { return event_; }

 private:
  sycl::event event_;
};

struct SyclDevice {
  sycl::device device;
  sycl::context context;
  std::vector<std::weak_ptr<sycl::queue>> queues;
};

/// They cut both the page faults of a fresh block and the TLB misses of gathering rows.
void ask_for_huge_pages(void* block, std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (bytes >= 2 * huge_page && std::align(huge_page, huge_page, block, bytes) != nullptr) {
    madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
}

/// `PUMICE_SYCL_AS_GPU=1` gives every device a GPU's kernels and launches, so that tests reach
/// them.
bool counts_as_gpu(const sycl::device& device) {
  const char* setting = std::getenv("PUMICE_SYCL_AS_GPU");
  return device.is_gpu() || (setting != nullptr && std::string_view(setting) == "1");
}

void rethrow_first(const sycl::exception_list& errors) {
  if (errors.size() > 0) std::rethrow_exception(*errors.begin());
}

class SyclBackend final : public Backend {
 public:
  SyclBackend() : Backend(sycl_target::kernel_table()) {}

  BackendInfo probe() override {
    // Kernels are compiled at first launch. The runtime keeps them between runs only on request.
    setenv("SYCL_CACHE_PERSISTENT", "1", 0);
    BackendInfo found;
    auto candidates = check_sycl("list devices", [] { return sycl::device::get_devices(); });
    std::ranges::stable_partition(candidates, [](const auto& device) { return device.is_gpu(); });
    for (const sycl::device& device : candidates) {
      try {
        found.devices.push_back(add_device(device));
      } catch (const std::exception& error) {
        found.problem += join_text(found.problem.empty() ? "" : "; ", "skipped ",
                                   device.get_info<sycl::info::device::name>(), ": ", error.what());
      }
    }
    if (candidates.empty()) {
      found.problem =
          "the SYCL runtime sees no device; install an OpenCL or Level Zero driver, and check "
          "ONEAPI_DEVICE_SELECTOR";
    }
    // A kernel still running while the runtime unloads would crash the exit.
    static SyclBackend* const self = this;
    std::atexit([] { self->wait_for_all_devices(); });
    return found;
  }

  void* allocate(int device, std::size_t bytes) override {
    const SyclDevice& owner = devices_[device];
    return check_sycl("allocate memory", [&] {
      void* block = sycl::aligned_alloc_device(block_alignment, bytes, owner.device, owner.context);
      if (block != nullptr && owner.device.is_cpu()) ask_for_huge_pages(block, bytes);
      return block;
    });
  }

  void deallocate(int device, void* block) noexcept override {
    try {
      wait_for_all_queues(devices_[device]);
      sycl::free(block, devices_[device].context);
    } catch (const std::exception&) {
      return;  // The device has failed, and its next op says so.
    }
  }

  void upload(const Stream& stream, void* target, const void* source, std::size_t bytes) override {
    check_sycl("copy", [&] { uploads_.copy(sycl_queue(stream), target, source, bytes); });
  }

  void download(const Stream& stream, void* target, const void* source,
                std::size_t bytes) override {
    check_sycl("copy", [&] {
      sycl_queue(stream).memcpy(target, source, bytes).wait_and_throw();
      uploads_.release_finished();
    });
  }

  void fill_bytes(const Stream& stream, void* target, std::uint8_t value,
                  std::size_t bytes) override {
    check_sycl("fill memory", [&] { sycl_queue(stream).memset(target, value, bytes); });
  }

  std::shared_ptr<void> create_stream(int device) override {
    SyclDevice& owner = devices_[device];
    return check_sycl("create a queue", [&] {
      return track(owner, sycl::queue(owner.context, owner.device, rethrow_first,
                                      sycl::property::queue::in_order()));
    });
  }

  std::shared_ptr<void> adopt_stream(int device, void* native) override {
    SyclDevice& owner = devices_[device];
    const auto* queue = static_cast<const sycl::queue*>(native);
    if (queue == nullptr || !queue->is_in_order() || queue->get_device() != owner.device ||
        queue->get_context() != owner.context) {
      fail(ErrorKind::value, "adopt: expected an in-order queue on ",
           Device(DeviceKind::sycl, device), ", in its platform's default context");
    }
    return track(owner, *queue);
  }

  void synchronize(const Stream& stream) override {
    check_sycl("finish its work", [&] {
      sycl_queue(stream).wait_and_throw();
      uploads_.release_finished();
    });
  }

  std::shared_ptr<EventState> record(const Stream& stream) override {
    return std::make_shared<SyclEvent>(check_sycl(
        "record an event", [&] { return sycl_queue(stream).ext_oneapi_submit_barrier(); }));
  }

  void wait(const Stream& stream, EventState& event) override {
    check_sycl("wait for an event", [&] {
      sycl_queue(stream).ext_oneapi_submit_barrier({static_cast<SyclEvent&>(event).handle()});
    });
  }

  std::vector<ConvVariant> conv_variants(int device, const ConvProblem& problem) override {
    return problem.contraction == Contraction::conv
               ? sycl_target::list_conv_variants(device, problem)
               : sycl_target::list_filter_gradient_variants(device, problem);
  }

  void wait_for_all_devices() noexcept {
    try {
      for (const SyclDevice& device : devices_) wait_for_all_queues(device);
    } catch (const std::exception&) {
      return;  // There is no caller left to tell.
    }
  }

 private:
  DeviceInfo add_device(const sycl::device& device) {
    namespace info = sycl::info::device;
    if (!device.has(sycl::aspect::usm_device_allocations)) {
      fail(ErrorKind::device, "it has no unified shared memory");
    }
    std::string name = device.get_info<info::name>();
    name.erase(name.find_last_not_of(' ') + 1);
    DeviceInfo described{
        .device = Device(DeviceKind::sycl, static_cast<int>(devices_.size())),
        .description =
            name + " (" + device.get_platform().get_info<sycl::info::platform::name>() + ")",
        .memory_bytes = static_cast<std::int64_t>(device.get_info<info::global_mem_size>()),
        .compute_units = static_cast<int>(device.get_info<info::max_compute_units>()),
        .is_gpu = counts_as_gpu(device),
        .has_float64 = device.has(sycl::aspect::fp64)};
    devices_.push_back({device, device.get_platform().ext_oneapi_get_default_context(), {}});
    return described;
  }

  /// One handle for each distinct queue. Releasing it waits, so untracked queues have no work.
  std::shared_ptr<sycl::queue> track(SyclDevice& owner, const sycl::queue& queue) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(owner.queues, [](const auto& known) { return known.expired(); });
    for (const auto& known : owner.queues) {
      if (auto handle = known.lock(); handle != nullptr && *handle == queue) return handle;
    }
    std::shared_ptr<sycl::queue> handle(new sycl::queue(queue), [](sycl::queue* owned) {
      const std::unique_ptr<sycl::queue> released(owned);
      try {
        released->wait();
      } catch (const sycl::exception&) {
        return;  // The device has failed, and its next op says so.
      }
    });
    owner.queues.push_back(handle);
    return handle;
  }

  void wait_for_all_queues(const SyclDevice& owner) {
    const std::scoped_lock lock(mutex_);
    for (const auto& known : owner.queues) {
      if (const auto queue = known.lock()) queue->wait();
    }
  }

  std::deque<SyclDevice> devices_;
  std::mutex mutex_;
  Uploads uploads_;
};

}  // namespace

extern "C" PUMICE_API Backend* pumice_backend_v2() { return new SyclBackend; }

}  // namespace pumice::detail
