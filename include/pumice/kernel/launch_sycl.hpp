#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <sycl/sycl.hpp>

#include <pumice/error.hpp>
#include <pumice/stream.hpp>

namespace pumice::detail {

inline sycl::queue& sycl_queue(const Stream& stream) {
  return *static_cast<sycl::queue*>(stream.native());
}

/// Runs `body`, turning a SYCL exception into an Error.
template <class Body>
decltype(auto) check_sycl(const char* action, const Body& body) {
  try {
    return body();
  } catch (const sycl::exception& error) {
    const std::string reason = error.what();
    throw Error(ErrorKind::device, std::string("SYCL failed to ") + action + ": " +
                                       reason.substr(0, reason.find('\n')));
  }
}

/// The upper half of `a * b`. A CPU device's compiler assumes that `sycl::mul_hi` differs between
/// work-items, and would gather from every address that is found with it.
inline std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
#if defined(__NVPTX__) || defined(__AMDGCN__)
  return sycl::mul_hi(a, b);
#else
  constexpr std::uint64_t low = 0xffffffffU;
  const std::uint64_t first = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
  const std::uint64_t second = (a & low) * (b >> 32) + (first & low);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
#endif
}

/// Launches without an event are cheaper, but DPC++ 2025.1 loses their order behind a host task.
template <int dims, class Kernel>
void launch_range(const Stream& stream, const sycl::nd_range<dims>& range, const Kernel& kernel) {
  check_sycl("launch a kernel", [&] { sycl_queue(stream).parallel_for(range, kernel); });
}

inline std::int64_t largest_group(const Stream& stream) {
  return check_sycl("describe a device", [&] {
    return static_cast<std::int64_t>(
        sycl_queue(stream).get_device().get_info<sycl::info::device::max_work_group_size>());
  });
}

/// A power of two. A CPU takes as long to start a group as to add a few hundred numbers, so its
/// groups are large. But a group runs on one compute unit, so few items need small ones.
inline std::int64_t items_per_group(const Stream& stream, std::int64_t count) {
  const DeviceInfo& info = device_info(stream.device());
  const std::int64_t limit = largest_group(stream);
  std::int64_t group = info.is_gpu ? 256 : 4096;
  while (group > 1 &&
         (group > limit || count < group * info.compute_units * (group > 256 ? 32 : 4))) {
    group /= 2;
  }
  return group;
}

template <class Functor>
struct ForEachIndex {
  Functor functor;
  std::int64_t count;

  void operator()(sycl::nd_item<1> item) const {
    const auto i = static_cast<std::int64_t>(item.get_global_id(0));
    if (i < count) functor(i);
  }
};

template <class Functor>
void launch_on_sycl(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count <= 0) return;
  const std::int64_t group = items_per_group(stream, count);
  const auto padded = static_cast<std::size_t>((count + group - 1) / group * group);
  launch_range(stream, sycl::nd_range<1>(padded, static_cast<std::size_t>(group)),
               ForEachIndex<Functor>{functor, count});
}

}  // namespace pumice::detail
