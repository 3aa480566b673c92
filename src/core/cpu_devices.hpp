#pragma once

#include <pumice/kernel/target.hpp>

namespace pumice::detail::PUMICE_TARGET {

/// Whether a device that this file's kernels reach may be a CPU.
#if defined(PUMICE_TARGET_SYCL) && !defined(PUMICE_SYCL_WITHOUT_SPIRV)
inline constexpr bool reaches_cpu_devices = true;
#else
inline constexpr bool reaches_cpu_devices = false;
#endif

}  // namespace pumice::detail::PUMICE_TARGET
