#include <pumice/tensor.hpp>

#include <cstdint>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/storage.hpp"

namespace pumice {

using detail::fail;

Tensor Tensor::wrap(void* data, const Shape& shape, const Strides& strides, DType dtype,
                    Device device, std::shared_ptr<void> owner, bool writable) {
  if (strides.size() != shape.size()) {
    fail(ErrorKind::value, "wrap: the shape ", shape, " and the strides ", strides,
         " differ in length");
  }
  Tensor tensor;
  tensor.writable_ = writable;
  detail::TensorAccess::set_layout(tensor, shape, strides);
  if (tensor.size_ > 0 &&
      (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % itemsize(dtype) != 0)) {
    fail(ErrorKind::value, "wrap: the pointer is null or not aligned for ", dtype);
  }
  tensor.storage_ = std::make_shared<detail::Storage>(current_stream(device), std::move(owner));
  tensor.data_ = data;
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  return tensor;
}

std::int64_t Tensor::shape(int axis) const {
  return shape_[detail::normalize_axis("shape", axis, ndim())];
}

void Tensor::record_use(const Stream& stream) const {
  if (storage_ != nullptr) storage_->record_use(stream);
}

void Tensor::check_count(std::int64_t count, const Shape& shape) {
  if (detail::checked_count(shape) != count) {
    fail(ErrorKind::value, "the shape ", shape, " does not hold exactly ", count,
         count == 1 ? " element" : " elements");
  }
}

void Tensor::fail_dtype(DType requested) const {
  fail(ErrorKind::type, "cannot access a ", dtype_, " tensor as ", requested,
       "; convert it with astype()");
}

Tensor empty(const Shape& shape, DType dtype, Device device) {
  return detail::TensorAccess::allocate(shape, dtype, current_stream(device));
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return detail::filled_bytes(shape, dtype, current_stream(device), 0);
}

}  // namespace pumice
