#include "core/registry.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "core/fail.hpp"
#include "core/installation.hpp"
#include "core/mutex.hpp"
#include "core/stream_state.hpp"

namespace pumice {
namespace detail {
namespace {

constexpr std::array all_kinds{DeviceKind::cpu, DeviceKind::cuda, DeviceKind::sycl};

std::atomic<bool> exiting{false};

struct Plugin {
  const char* name;
  const char* compiler;
  /// What to do if it does not load.
  const char* advice;
};

Plugin plugin_of(DeviceKind kind) {
  if (kind == DeviceKind::cuda) return {"cuda", "nvcc", "reinstall Pumice"};
  return {"sycl", "icpx",
          "it needs Intel's SYCL runtime: install Pumice's 'sycl' extra with pip, or add the "
          "runtime's folder to LD_LIBRARY_PATH"};
}

Backend* load_plugin(const Plugin& plugin) {
  const auto path = library_folder() / join_text("libpumice_", plugin.name, ".so");
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    fail(ErrorKind::device, "this build has no ", path.filename().string(), "; rebuild with ",
         plugin.compiler, " installed");
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    fail(ErrorKind::device, "the plug-in did not load (", dlerror(), "); ", plugin.advice);
  }
  void* entry = dlsym(library, plugin_entry_point);
  if (entry == nullptr) {
    fail(ErrorKind::device, path.string(), " belongs to another version of Pumice; rebuild it");
  }
  return reinterpret_cast<Backend* (*)()>(entry)();
}

class LoadedBackend {
 public:
  explicit LoadedBackend(DeviceKind kind) {
    try {
      backend_ = kind == DeviceKind::cpu ? make_cpu_backend() : load_plugin(plugin_of(kind));
      info_ = backend_->probe();
    } catch (const std::exception& error) {
      info_.problem = error.what();
    }
    info_.name = kind == DeviceKind::cpu ? "cpu" : plugin_of(kind).name;
    slots_ = std::vector<Slot>(info_.devices.size());
  }

  const BackendInfo& info() const { return info_; }

  Backend& backend() const {
    if (info_.devices.empty())
      fail(ErrorKind::device, info_.name, " has no device: ", info_.problem);
    return *backend_;
  }

  const DeviceInfo& device_info(Device device) const {
    for (const DeviceInfo& info : info_.devices) {
      if (info.device == device) return info;
    }
    if (info_.devices.empty())
      fail(ErrorKind::device, device, " is not available: ", info_.problem);
    fail(ErrorKind::device, device, " is not available; the last ", info_.name, " device is ",
         info_.devices.back().device, info_.problem.empty() ? "" : "; ", info_.problem);
  }

  DeviceState& state(Device device) {
    const DeviceInfo& info = device_info(device);
    Slot& slot = slots_[&info - info_.devices.data()];
    if (DeviceState* ready = slot.load(std::memory_order_acquire)) return *ready;
    const std::scoped_lock lock(mutex_);
    if (slot.load() == nullptr) {
      std::shared_ptr<void> native = backend_->create_stream(device.index());
      auto* state = new DeviceState{*backend_, info, Pool(*backend_, device), {}};
      state->default_stream = StreamState::make(*state, std::move(native));
      slot = state;
      // Registered after the runtime has started, so it runs before that runtime's own clean-up.
      if (!device.is_host()) std::atexit([] { exiting = true; });
    }
    return *slot.load();
  }

 private:
  using Slot = std::atomic<DeviceState*>;

  Backend* backend_ = nullptr;
  BackendInfo info_;
  std::vector<Slot> slots_;
  Mutex mutex_;
};

template <DeviceKind kind>
LoadedBackend& load_once() {
  static auto* const backend = new LoadedBackend(kind);
  return *backend;
}

LoadedBackend& loaded(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::cuda: return load_once<DeviceKind::cuda>();
    case DeviceKind::sycl: return load_once<DeviceKind::sycl>();
    case DeviceKind::cpu: break;
  }
  return load_once<DeviceKind::cpu>();
}

}  // namespace

DeviceState& device_state(Device device) { return loaded(device.kind()).state(device); }

Backend& backend_of(DeviceKind kind) { return loaded(kind).backend(); }

int runtime_number(Device device) {
  return device_state(device).backend.runtime_number(device.index());
}

Device sycl_device_numbered(int number) {
  Backend& backend = backend_of(DeviceKind::sycl);
  for (const DeviceInfo& info : loaded(DeviceKind::sycl).info().devices) {
    if (backend.runtime_number(info.device.index()) == number) return info.device;
  }
  fail(ErrorKind::device, "got a SYCL device that is not among those that `pumice devices` lists");
}

Device sycl_device_of(const void* queue) {
  return sycl_device_numbered(backend_of(DeviceKind::sycl).runtime_number_of(queue));
}

bool can_use(Device device, const void* memory) {
  return device_state(device).backend.can_use(device.index(), memory);
}

bool is_exiting() { return exiting; }

}  // namespace detail

std::vector<BackendInfo> backends() {
  std::vector<BackendInfo> all;
  all.reserve(detail::all_kinds.size());
  for (const DeviceKind kind : detail::all_kinds) all.push_back(detail::loaded(kind).info());
  return all;
}

const DeviceInfo& device_info(Device device) {
  return detail::loaded(device.kind()).device_info(device);
}

Device best_device() {
  for (const DeviceKind kind : {DeviceKind::cuda, DeviceKind::sycl}) {
    for (const DeviceInfo& info : detail::loaded(kind).info().devices) {
      if (info.is_gpu) return info.device;
    }
  }
  return {};
}

}  // namespace pumice
