#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "backends/sycl/device_traits.hpp"
#include "backends/sycl/old_tbb.hpp"
#include "backends/sycl/queues.hpp"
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
  void* native() override { return &event_; }

 private:
  sycl::event event_;
};

struct SyclDevice {
  SyclDevice(const sycl::device& device, int listed_as)
      : traits(device), queues(device), number(listed_as) {}

  sycl_target::DeviceTraits traits;
  Queues queues;
  /// Its place in the runtime's list.
  int number;
};

/// Filled once, before any other use.
auto& devices = *new std::deque<SyclDevice>;

void wait_for_all_devices() noexcept {
  try {
    for (SyclDevice& device : devices) device.queues.wait();
  } catch (const std::exception&) {
    return;  // There is no caller left to tell.
  }
}

int place_among(const std::vector<sycl::device>& listed, const sycl::device& device) {
  const auto found = std::ranges::find(listed, device);
  return found != listed.end() ? static_cast<int>(found - listed.begin()) : -1;
}

DeviceInfo add_device(const sycl::device& device, int number) {
  namespace info = sycl::info::device;
  if (!sycl_target::builds_spirv && sycl_target::vendor_of(device) == sycl_target::Vendor::intel) {
    fail(ErrorKind::device, "this build has no code for it; add spir64 to PUMICE_SYCL_TARGETS");
  }
  if (!device.has(sycl::aspect::usm_device_allocations)) {
    fail(ErrorKind::device, "it has no unified shared memory");
  }
  std::string name = device.get_info<info::name>();
  name.erase(name.find_last_not_of(' ') + 1);
  DeviceInfo described{
      .device = Device(DeviceKind::sycl, static_cast<int>(devices.size())),
      .description =
          name + " (" + device.get_platform().get_info<sycl::info::platform::name>() + ")",
      .memory_bytes = static_cast<std::int64_t>(device.get_info<info::global_mem_size>()),
      .compute_units = static_cast<int>(device.get_info<info::max_compute_units>())};
  const sycl_target::DeviceTraits& traits = devices.emplace_back(device, number).traits;
  described.is_gpu = traits.is_gpu;
  described.has_float64 = traits.has_float64;
  return described;
}

/// Throws if a block is too large for one allocation, though not for the device's memory.
void check_allocation_limit(const sycl::device& device, int index, std::size_t bytes) {
  constexpr int mebibyte_bits = 20;
  const std::size_t limit = device.get_info<sycl::info::device::max_mem_alloc_size>();
  if (bytes <= limit || bytes > device.get_info<sycl::info::device::global_mem_size>()) return;
  fail(ErrorKind::out_of_memory, "cannot allocate ", bytes >> mebibyte_bits, " MiB on ",
       Device(DeviceKind::sycl, index), ", whose driver limits one allocation to ",
       limit >> mebibyte_bits,
       " MiB (4 GB on most Intel GPUs); work in smaller pieces, as `pumice run` does with "
       "--max-memory");
}

/// They cut both the page faults of a fresh block and the TLB misses of gathering rows.
void ask_for_huge_pages(void* block, std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (bytes >= 2 * huge_page && std::align(huge_page, huge_page, block, bytes) != nullptr) {
    madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
}

class SyclBackend final : public Backend {
 public:
  SyclBackend() : Backend(sycl_target::kernel_table()) {}

  BackendInfo probe() override {
    // Kernels are compiled at first launch. The runtime keeps them between runs only on request.
    setenv("SYCL_CACHE_PERSISTENT", "1", 0);
    BackendInfo found;
    const auto add_problem = [&](const std::string& problem) {
      found.problem += found.problem.empty() || problem.empty() ? problem : "; " + problem;
    };
    listed_ = check_sycl("list devices", [] { return sycl::device::get_devices(); });
    auto candidates = listed_;
    std::ranges::stable_partition(candidates, [](const auto& device) { return device.is_gpu(); });
    for (const sycl::device& device : candidates) {
      try {
        found.devices.push_back(add_device(device, place_among(listed_, device)));
      } catch (const std::exception& error) {
        add_problem(
            join_text("skipped ", device.get_info<sycl::info::device::name>(), ": ", error.what()));
      }
    }
    if (std::ranges::none_of(listed_, &sycl::device::is_cpu)) add_problem(explain_old_tbb());
    if (listed_.empty() && found.problem.empty()) {
      found.problem =
          "the SYCL runtime sees no device; install an OpenCL or Level Zero driver, and check "
          "ONEAPI_DEVICE_SELECTOR";
    }
    // A kernel still running while the runtime unloads would crash the exit.
    std::atexit(wait_for_all_devices);
    return found;
  }

  void* allocate(int device, std::size_t bytes) override {
    const Queues& owner = devices[device].queues;
    return check_sycl("allocate memory", [&] {
      void* block =
          sycl::aligned_alloc_device(block_alignment, bytes, owner.device(), owner.context());
      if (block == nullptr) check_allocation_limit(owner.device(), device, bytes);
      if (block != nullptr && owner.device().is_cpu()) ask_for_huge_pages(block, bytes);
      return block;
    });
  }

  void deallocate(int device, void* block) noexcept override {
    try {
      devices[device].queues.wait();
      sycl::free(block, devices[device].queues.context());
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
    return check_sycl("create a queue", [&] { return devices[device].queues.create(); });
  }

  std::shared_ptr<void> adopt_stream(int device, void* native) override {
    Queues& owner = devices[device].queues;
    const auto* queue = static_cast<const sycl::queue*>(native);
    if (queue == nullptr || queue->get_device() != owner.device() ||
        queue->get_context() != owner.context()) {
      fail(ErrorKind::value, "adopt: expected a queue on ", Device(DeviceKind::sycl, device),
           " in its platform's default context, where tensors are; make it as sycl::queue(device)");
    }
    return check_sycl("create a queue", [&] { return owner.adopt(*queue); });
  }

  void synchronize(const Stream& stream) override {
    check_sycl("finish its work", [&] {
      sycl_queue(stream).wait_and_throw();
      uploads_.release_finished();
    });
  }

  std::shared_ptr<EventState> record(const Stream& stream) override {
    return std::make_shared<SyclEvent>(check_sycl(
        "record an event", [&] { return static_cast<StreamQueue&>(sycl_queue(stream)).record(); }));
  }

  void wait(const Stream& stream, EventState& event) override {
    check_sycl("wait for an event", [&] {
      if (!event.is_complete())
        follow(sycl_queue(stream), *static_cast<sycl::event*>(event.native()));
    });
  }

  std::shared_ptr<EventState> adopt_event(void* native) override {
    return std::make_shared<SyclEvent>(*static_cast<sycl::event*>(native));
  }

  int runtime_number(int device) override { return devices[device].number; }

  int runtime_number_of(const void* native) override {
    return place_among(listed_, static_cast<const sycl::queue*>(native)->get_device());
  }

  bool can_use(int device, const void* memory) override {
    return check_sycl("inspect a pointer", [&] {
      return sycl::get_pointer_type(memory, devices[device].queues.context()) !=
             sycl::usm::alloc::unknown;
    });
  }

  std::vector<ConvVariant> conv_variants(int device, const ConvProblem& problem) override {
    return problem.contraction == Contraction::conv
               ? sycl_target::list_conv_variants(device, problem)
               : sycl_target::list_filter_gradient_variants(device, problem);
  }

 private:
  std::vector<sycl::device> listed_;
  Uploads uploads_;
};

}  // namespace

const sycl_target::DeviceTraits& sycl_target::device_traits(Device device) {
  return devices[device.index()].traits;
}

extern "C" PUMICE_API Backend* pumice_backend_v4() { return new SyclBackend; }

}  // namespace pumice::detail
