#include "core/layout.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/storage.hpp"

namespace pumice::detail {
namespace {

struct ByteRange {
  std::intptr_t begin;
  std::intptr_t end;
};

ByteRange span_of(const Tensor& tensor) {
  const int element = itemsize(tensor.dtype());
  const auto first = reinterpret_cast<std::intptr_t>(tensor.data());
  ByteRange range{first, first + element};
  for (int axis = 0; axis < tensor.ndim(); ++axis) {
    const std::int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis] * element;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

void set_row_major(Strides& strides, const Shape& shape) {
  std::int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = step;
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
}

}  // namespace

std::int64_t checked_count(const Shape& shape) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 59;
  std::int64_t nonzero_product = 1;
  bool is_empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail(ErrorKind::value, "the shape ", shape, " has a negative size");
    is_empty = is_empty || size == 0;
    if (__builtin_mul_overflow(nonzero_product, std::max<std::int64_t>(size, 1),
                               &nonzero_product) ||
        nonzero_product > most_elements) {
      fail(ErrorKind::value, "the shape ", shape, " is too large; the limit is 2^59 elements");
    }
  }
  return is_empty ? 0 : nonzero_product;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides = shape;
  set_row_major(strides, shape);
  return strides;
}

int normalize_axis(std::string_view op, std::int64_t axis, int ndim) {
  if (axis < -ndim || axis >= ndim) {
    fail(ErrorKind::index, op, ": axis ", axis, " is out of range for a tensor with ", ndim,
         ndim == 1 ? " axis" : " axes");
  }
  return static_cast<int>(axis < 0 ? axis + ndim : axis);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || b.size() == 0 || a.device() != b.device()) return false;
  const ByteRange first = span_of(a);
  const ByteRange second = span_of(b);
  return first.begin < second.end && second.begin < first.end;
}

Tensor filled_bytes(const Shape& shape, DType dtype, const Stream& stream, std::uint8_t byte) {
  Tensor tensor = TensorAccess::allocate(shape, dtype, stream);
  const auto bytes = static_cast<std::size_t>(tensor.size()) * itemsize(dtype);
  if (bytes > 0) backend_of(stream).fill_bytes(stream, tensor.data(), byte, bytes);
  return tensor;
}

void TensorAccess::set_layout(Tensor& tensor, const Shape& shape, const Strides& strides) {
  tensor.size_ = checked_count(shape);
  tensor.shape_ = shape;
  tensor.strides_ = strides;
  bool dense = true;
  std::int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    dense = dense && (shape[axis] == 1 || strides[axis] == step);
    step *= shape[axis];
    if (shape[axis] > 1 && strides[axis] == 0 && tensor.size_ > 0) tensor.writable_ = false;
  }
  tensor.contiguous_ = dense || tensor.size_ == 0;
}

Tensor TensorAccess::view(const Tensor& base, const Shape& shape, const Strides& strides,
                          std::int64_t offset) {
  Tensor view = base;
  set_layout(view, shape, strides);
  if (view.size_ > 0) view.data_ = static_cast<char*>(base.data_) + offset * itemsize(base.dtype_);
  return view;
}

Tensor TensorAccess::read_only(Tensor tensor) {
  tensor.writable_ = false;
  return tensor;
}

Tensor TensorAccess::allocate(const Shape& shape, DType dtype, const Stream& stream) {
  Tensor tensor;
  tensor.size_ = checked_count(shape);
  tensor.shape_ = shape;
  tensor.strides_ = shape;
  set_row_major(tensor.strides_, shape);
  tensor.dtype_ = dtype;
  tensor.device_ = stream.device();
  if (dtype == DType::float64 && !device_info(tensor.device_).has_float64) {
    fail(ErrorKind::device, tensor.device_, " has no float64; use float32 or another device");
  }
  if (tensor.size_ > 0) {
    tensor.storage_ =
        std::make_shared<Storage>(stream, static_cast<std::size_t>(tensor.size_) * itemsize(dtype));
    tensor.data_ = tensor.storage_->block();
  }
  return tensor;
}

}  // namespace pumice::detail
