#pragma once

#include "backends/sycl/tiles/matrix_units.hpp"

namespace pumice::detail::sycl_target {

/// Calls `attempt.operator()<Unit>()` with the device's units for `dtype`, until it returns true.
template <class Attempt>
bool try_each_unit(const DeviceTraits& device, DType dtype, bool allow_tf32,
                   const Attempt& attempt) {
  if (itemsize(dtype) != 2 && (dtype != DType::float32 || !allow_tf32)) return false;
  bool is_done = false;
  visit_one_of<Float16, BFloat16, float>(dtype, [&]<class T>() {
    for_each_unit<T>([&]<class Unit>() {
      is_done = is_done || (Unit::is_in(device) && attempt.template operator()<Unit>());
    });
  });
  return is_done;
}

}  // namespace pumice::detail::sycl_target
