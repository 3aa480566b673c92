#pragma once

// Chooses the launcher for the kind of device that this file's compiler reaches.

#include <cstdint>

#include <pumice/kernel/target.hpp>
#include <pumice/stream.hpp>

#if defined(PUMICE_TARGET_CUDA)
#include <pumice/kernel/launch_cuda.hpp>
#elif defined(PUMICE_TARGET_SYCL)
#include <pumice/kernel/launch_sycl.hpp>
#endif

namespace pumice::detail::PUMICE_TARGET {

#if defined(PUMICE_TARGET_CUDA)
inline constexpr DeviceKind reach = DeviceKind::cuda;
#elif defined(PUMICE_TARGET_SYCL)
inline constexpr DeviceKind reach = DeviceKind::sycl;
#else
inline constexpr DeviceKind reach = DeviceKind::cpu;
#endif

template <class Functor>
void launch_on_device([[maybe_unused]] const Stream& stream, [[maybe_unused]] std::int64_t count,
                      [[maybe_unused]] const Functor& functor) {
#if defined(PUMICE_TARGET_CUDA)
  launch_on_cuda(stream, count, functor);
#elif defined(PUMICE_TARGET_SYCL)
  launch_on_sycl(stream, count, functor);
#endif
}

}  // namespace pumice::detail::PUMICE_TARGET
