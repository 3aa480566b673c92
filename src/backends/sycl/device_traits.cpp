#include "backends/sycl/device_traits.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace pumice::detail::sycl_target {
namespace {

namespace experimental = sycl::ext::oneapi::experimental;

bool is_set_to(const char* variable, std::string_view value) {
  const char* setting = std::getenv(variable);
  return setting != nullptr && setting == value;
}

/// Intel's GPUs count each vector engine as a compute unit.
int count_cores(const sycl::device& device) {
  const auto units = static_cast<int>(device.get_info<sycl::info::device::max_compute_units>());
  if (!device.has(sycl::aspect::ext_intel_gpu_eu_count_per_subslice)) return units;
  const auto engines = device.get_info<sycl::ext::intel::info::device::gpu_eu_count_per_subslice>();
  return std::max(units / std::max(static_cast<int>(engines), 1), 1);
}

std::vector<experimental::matrix::combination> list_matrix_shapes(sycl::device device) {
  if (is_set_to("PUMICE_SYCL_MATRIX_UNITS", "0")) return {};
  try {
    // The compiler has matrix instructions for no other GPU of AMD's, whatever the runtime reports.
    if (vendor_of(device) == Vendor::amd &&
        !device.ext_oneapi_architecture_is(experimental::architecture::amd_gpu_gfx90a)) {
      return {};
    }
    return device.get_info<experimental::info::device::matrix_combinations>();
  } catch (const sycl::exception&) {
    return {};  // The runtime does not know the device's architecture.
  }
}

}  // namespace

Vendor vendor_of(const sycl::device& device) {
  if (device.get_backend() == sycl::backend::ext_oneapi_cuda) return Vendor::nvidia;
  return device.get_backend() == sycl::backend::ext_oneapi_hip ? Vendor::amd : Vendor::intel;
}

// The two settings let tests reach a GPU's kernels, and those for devices without float64.
DeviceTraits::DeviceTraits(const sycl::device& device)
    : is_gpu(device.is_gpu() || is_set_to("PUMICE_SYCL_AS_GPU", "1")),
      has_float64(device.has(sycl::aspect::fp64) && !is_set_to("PUMICE_SYCL_FLOAT64", "0")),
      vendor(vendor_of(device)),
      cores(count_cores(device)),
      most_items(device.get_info<sycl::info::device::max_work_group_size>()),
      local_bytes(device.get_info<sycl::info::device::local_mem_size>()),
      sub_group_sizes(device.get_info<sycl::info::device::sub_group_sizes>()) {
  if (is_gpu) matrix_shapes = list_matrix_shapes(device);
}

}  // namespace pumice::detail::sycl_target
