#pragma once

#include "kernels/launch.hpp"

namespace pumice::detail::sycl_target {

template <class Functor>
struct OnCores {
  Functor functor;

  [[sycl::reqd_work_group_size(1)]] void operator()(sycl::nd_item<1> item) const {
    // With an item's own number, the device would spend seconds on vectorising across items.
    functor(static_cast<std::int64_t>(item.get_group(0)));
  }
};

/// For a CPU device: calls `functor(i)` with a core to itself, and no lanes across items.
template <class Functor>
void launch_blocks(const Stream& stream, std::int64_t count, const Functor& functor) {
  const sycl::nd_range<1> range(static_cast<std::size_t>(count), 1);
  launch_range(stream, range, OnCores<Functor>{functor});
}

}  // namespace pumice::detail::sycl_target
