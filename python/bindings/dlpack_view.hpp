#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <optional>

#include <pumice/tensor.hpp>

namespace pumice::python {

inline DLDataType to_dlpack(DType dtype) {
  const auto with_code = [dtype](std::uint8_t code) {
    return DLDataType{code, static_cast<std::uint8_t>(8 * itemsize(dtype)), 1};
  };
  switch (detail::kind_of(dtype)) {
    case detail::DTypeKind::boolean: return with_code(kDLBool);
    case detail::DTypeKind::unsigned_integer: return with_code(kDLUInt);
    case detail::DTypeKind::signed_integer: return with_code(kDLInt);
    case detail::DTypeKind::floating: break;
  }
  // A float's size does not say which format it has.
  if (dtype == DType::bfloat16) return with_code(kDLBfloat);
  if (dtype == DType::float16 || dtype == DType::float32 || dtype == DType::float64)
    return with_code(kDLFloat);
  detail::refuse_dtype(dtype);
}

inline std::optional<DType> find_dtype(DLDataType given) {
  for (int i = 0; i < detail::dtype_count; ++i) {
    const DLDataType known = to_dlpack(static_cast<DType>(i));
    if (known.code == given.code && known.bits == given.bits && given.lanes == 1) {
      return static_cast<DType>(i);
    }
  }
  return std::nullopt;
}

/// A tensor on the memory that `given` describes.
inline Tensor view_of(const DLTensor& given, DType dtype, Device device,
                      std::shared_ptr<void> owner, bool writable) {
  const Shape shape(given.shape, given.shape + given.ndim);
  Strides strides = shape;
  std::int64_t dense_step = 1;
  for (int axis = given.ndim - 1; axis >= 0; --axis) {
    strides[axis] = given.strides != nullptr ? given.strides[axis] : dense_step;
    dense_step *= shape[axis];
  }
  return Tensor::wrap(static_cast<char*>(given.data) + given.byte_offset, shape, strides, dtype,
                      device, std::move(owner), writable);
}

}  // namespace pumice::python
