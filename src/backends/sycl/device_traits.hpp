#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <sycl/sycl.hpp>

#include <pumice/device.hpp>

namespace pumice::detail::sycl_target {

/// Only SPIR-V reaches CPUs and Intel's GPUs, so a build without it leaves their kernels out.
#ifdef PUMICE_SYCL_WITHOUT_SPIRV
inline constexpr bool builds_spirv = false;
#else
inline constexpr bool builds_spirv = true;
#endif

/// Whose compiler finishes a device's code.
enum class Vendor : std::uint8_t { intel, nvidia, amd };

Vendor vendor_of(const sycl::device& device);

/// What chooses among kernels.
struct DeviceTraits {
  explicit DeviceTraits(const sycl::device& device);

  /// Whether it gets a GPU's kernels and launches.
  bool is_gpu;
  bool has_float64;
  Vendor vendor;
  /// The parts that each run whole work-groups.
  int cores;
  std::size_t most_items;
  std::size_t local_bytes;
  std::vector<std::size_t> sub_group_sizes;
  std::vector<sycl::ext::oneapi::experimental::matrix::combination> matrix_shapes;
};

const DeviceTraits& device_traits(Device device);

}  // namespace pumice::detail::sycl_target
