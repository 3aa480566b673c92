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
  // A group runs on one compute unit, so a few costly items need small groups to spread out.
  const DeviceInfo& info = device_info(stream.device());
  std::int64_t group = 256;
  while (group > 1 && count < group * info.compute_units * 4) group /= 2;
  const auto padded = static_cast<std::size_t>((count + group - 1) / group * group);
  check_sycl("launch a kernel", [&] {
    sycl_queue(stream).parallel_for(sycl::nd_range<1>(padded, static_cast<std::size_t>(group)),
                                    ForEachIndex<Functor>{functor, count});
  });
}

}  // namespace pumice::detail
