// The Tensor methods that move or convert elements.

#include <pumice/tensor.hpp>
#include <pumice/views.hpp>

#include "core/jobs/copy.hpp"
#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "core/stream_words.hpp"
#include "ops/broadcasting.hpp"

namespace pumice {
namespace {

std::size_t bytes_of(const Tensor& tensor) {
  return static_cast<std::size_t>(tensor.size()) * itemsize(tensor.dtype());
}

Tensor converted(const Tensor& source, DType dtype) {
  const Stream& stream = detail::op_stream("copy", source);
  Tensor target = empty(source.shape(), dtype, source.device());
  if (target.size() > 0) detail::submit(stream, detail::CopyJob{target, source});
  return target;
}

void download(const Tensor& source, void* host) {
  if (source.size() == 0) return;
  const Tensor dense = source.contiguous();
  const Stream& stream = detail::op_stream("to", dense);
  detail::backend_of(stream).download(stream, host, dense.data(), bytes_of(dense));
  detail::check_faults_now(stream);
}

}  // namespace

Tensor Tensor::from_host(const void* data, const Shape& shape, DType dtype, Device device) {
  Tensor tensor = empty(shape, dtype, device);
  const Stream& stream = current_stream(device);
  if (tensor.size() > 0) {
    detail::backend_of(stream).upload(stream, tensor.data(), data, bytes_of(tensor));
  }
  return tensor;
}

Tensor Tensor::to(Device device) const {
  if (device == device_) return *this;
  if (device_.is_host()) return from_host(contiguous().data(), shape_, dtype_, device);
  const Tensor host = empty(shape_, dtype_);
  download(*this, host.data());
  return host.to(device);
}

Tensor Tensor::astype(DType dtype) const {
  return dtype == dtype_ ? *this : converted(*this, dtype);
}

Tensor Tensor::contiguous() const { return contiguous_ ? *this : copy(); }

Tensor Tensor::copy() const { return converted(*this, dtype_); }

void Tensor::assign(const Tensor& source) const {
  detail::check_writable("assign", *this);
  if (source.dtype_ == dtype_ && detail::is_same_view(source, *this)) return;
  Tensor local = source.to(device_);
  if (detail::may_overlap(*this, local)) local = local.copy();
  local = broadcast_to(local, shape_);
  const Stream& stream = detail::op_stream("assign", *this, local);
  if (size_ > 0) detail::submit(stream, detail::CopyJob{*this, local});
}

void Tensor::read(void* host, DType dtype) const {
  // The host casts, so that a device without float64 can still be read as doubles.
  download(dtype == dtype_ ? *this : to(Device()).astype(dtype), host);
}

}  // namespace pumice
