#pragma once

// Two instructions that DPC++ does not emit for NVIDIA's GPUs, and what other targets do instead.

#include <cstdint>

#include "backends/sycl/vectors.hpp"

namespace pumice::detail::sycl_target {

enum class FragmentKind : std::uint8_t { left, turned_left, right };

#ifdef __NVPTX__

inline constexpr bool targets_nvidia = true;

PUMICE_IN_KERNEL inline std::uint32_t local_address(const void* pointer) {
  using sycl::access::address_space;
  const auto local =
      sycl::address_space_cast<address_space::local_space, sycl::access::decorated::yes>(pointer);
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(local.get()));
}

/// Loads a row-major fragment of 16 by 16 halves with one instruction. `joint_matrix_load` does not
/// name the address space, and so takes four, and four more to transpose.
template <FragmentKind Kind, int Pitch, class Fragment, class T>
PUMICE_IN_KERNEL void load_from_local(Fragment& fragment, const T* from, unsigned lane) {
  const std::uint32_t address = local_address(from) + (lane % 16 * Pitch + lane / 16 * 8) * 2;
  std::uint32_t quarters[4];
  if constexpr (Kind == FragmentKind::left) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quarters[0]), "=r"(quarters[1]), "=r"(quarters[2]), "=r"(quarters[3])
                 : "r"(address)
                 : "memory");
  } else {
    constexpr int second = Kind == FragmentKind::right ? 1 : 2;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quarters[0]), "=r"(quarters[second]), "=r"(quarters[3 - second]),
                   "=r"(quarters[3])
                 : "r"(address)
                 : "memory");
  }
  // A fragment of float16 holds everything twice.
#pragma unroll
  for (std::size_t at = 0; at < sizeof(Fragment); at += sizeof(quarters)) {
    __builtin_memcpy(reinterpret_cast<char*>(&fragment) + at, quarters, sizeof(quarters));
  }
}

/// Starts a copy of 16 bytes, or of zeros unless `exists`, which passes through no register.
PUMICE_IN_KERNEL inline void start_copy(void* local, const void* source, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(local_address(local)),
               "l"(source), "r"(exists ? 16 : 0)
               : "memory");
}

inline void close_batch_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this item's batches but the `latest`.
template <int latest>
void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(latest) : "memory");
}

#else

inline constexpr bool targets_nvidia = false;

template <FragmentKind Kind, int Pitch, class Fragment, class T>
void load_from_local(Fragment& fragment, const T* from, unsigned lane);

inline void start_copy(void* local, const void* source, bool exists) {
  *static_cast<RawVector*>(local) = exists ? *static_cast<const RawVector*>(source) : 0;
}
inline void close_batch_of_copies() {}
template <int latest>
void wait_for_copies() {}

#endif

}  // namespace pumice::detail::sycl_target
