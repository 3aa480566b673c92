#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/export.hpp>

namespace pumice {

enum class DeviceKind : std::uint8_t { cpu, cuda, sycl };

/// The name of a device. Making one loads no driver; using one that is missing is an error.
class PUMICE_API Device {
 public:
  constexpr Device() = default;
  constexpr explicit Device(DeviceKind kind, int index = 0) : kind_(kind), index_(index) {}
  /// Parses `cpu`, `cuda:N` or `sycl:N`, in any letter case. A missing index means 0.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  constexpr DeviceKind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  /// Whether the host may dereference this device's pointers.
  constexpr bool is_host() const { return kind_ == DeviceKind::cpu; }
  std::string name() const;

  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceKind kind_ = DeviceKind::cpu;
  int index_ = 0;
};

PUMICE_API std::ostream& operator<<(std::ostream& out, Device device);

struct DeviceInfo {
  Device device;
  std::string description;
  std::int64_t memory_bytes = 0;
  int compute_units = 0;
  bool is_gpu = false;
  bool has_float64 = true;
};

struct BackendInfo {
  std::string name;
  std::vector<DeviceInfo> devices;
  /// Why there is no device, or why one was skipped. Empty when all is well.
  std::string problem;
};

/// Loads every back end and lists its devices.
PUMICE_API std::vector<BackendInfo> backends();

/// Loads this device's back end alone. Throws, with the reason, if the device is missing.
PUMICE_API const DeviceInfo& device_info(Device device);

/// The first CUDA GPU, else the first SYCL GPU, else the CPU.
PUMICE_API Device best_device();

/// The CPU back end's thread count. It starts as OpenMP's, which follows `OMP_NUM_THREADS` and CPU
/// affinity, and is 1 in a forked child.
PUMICE_API int num_threads();
PUMICE_API void set_num_threads(int count);

namespace detail {

/// The number by which other libraries, and DLPack, know a device.
PUMICE_API int runtime_number(Device device);
/// The SYCL device with that number, and that of a `sycl::queue`. Each throws if there is none.
PUMICE_API Device sycl_device_numbered(int number);
PUMICE_API Device sycl_device_of(const void* queue);
/// False if the device's kernels are known to be unable to use another library's memory.
PUMICE_API bool can_use(Device device, const void* memory);

}  // namespace detail

}  // namespace pumice
