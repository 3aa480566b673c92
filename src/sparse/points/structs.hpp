#pragma once

// Tensors of bytes that hold a kernel's structs.

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// Uninitialised room for `count` structs on a device.
template <class T>
Tensor room_for(std::int64_t count, Device device) {
  return empty({count, sizeof(T)}, DType::uint8, device);
}

template <class T>
T* structs_in(const Tensor& bytes) {
  return static_cast<T*>(bytes.data());
}

}  // namespace pumice::detail
