#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <pumice/device.hpp>
#include <pumice/dtype.hpp>
#include <pumice/export.hpp>
#include <pumice/shape.hpp>
#include <pumice/stream.hpp>

namespace pumice {
namespace detail {
class Storage;
struct TensorAccess;
}  // namespace detail

/// A strided view of shared storage on one device. Copying a Tensor copies the view, not the
/// elements, and `const` protects only the view. Ops run on the device's current stream.
class PUMICE_API Tensor {
 public:
  /// No elements: shape [0], float32, on the CPU.
  Tensor() = default;

  /// Views memory that `owner` keeps alive, or that outlives every view if `owner` is null.
  static Tensor wrap(void* data, const Shape& shape, const Strides& strides, DType dtype,
                     Device device = {}, std::shared_ptr<void> owner = nullptr,
                     bool writable = true);
  /// Copies row-major elements from host memory.
  static Tensor from_host(const void* data, const Shape& shape, DType dtype, Device device = {});
  template <class T>
  static Tensor from_vector(const std::vector<T>& values, const Shape& shape, Device device = {}) {
    check_count(static_cast<std::int64_t>(values.size()), shape);
    return from_host(values.data(), shape, dtype_of<T>(), device);
  }

  const Shape& shape() const { return shape_; }
  /// A negative axis counts from the last.
  std::int64_t shape(int axis) const;
  const Strides& strides() const { return strides_; }
  int ndim() const { return shape_.size(); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return contiguous_; }
  /// False for broadcast views and for wrapped read-only memory.
  bool is_writable() const { return writable_; }

  /// The first element, in the device's memory.
  void* data() const { return data_; }
  /// The same, after checking that the elements are `T`.
  template <class T>
  T* data() const {
    if (dtype_of<T>() != dtype_) fail_dtype(dtype_of<T>());
    return static_cast<T*>(data_);
  }
  /// Tells the pool that the caller's own work on `stream` uses this storage. Ops do so themselves.
  void record_use(const Stream& stream) const;

  /// Each of these returns this tensor itself when there is nothing to do.
  Tensor to(Device device) const;
  Tensor astype(DType dtype) const;
  Tensor contiguous() const;

  /// A contiguous copy in new storage.
  Tensor copy() const;
  /// Overwrites the elements with those of `source`, broadcast, cast and moved between devices as
  /// needed. The two may overlap.
  void assign(const Tensor& source) const;

  /// The elements in row-major order, cast to `T`. Waits for the stream.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<std::size_t>(size_));
    read(values.data(), dtype_of<T>());
    return values;
  }
  /// The only element, cast to `T`. Waits for the stream.
  template <class T>
  T item() const {
    check_count(1, shape_);
    T value{};
    read(&value, dtype_of<T>());
    return value;
  }

 private:
  friend struct detail::TensorAccess;
  static void check_count(std::int64_t count, const Shape& shape);
  [[noreturn]] void fail_dtype(DType requested) const;
  void read(void* host, DType dtype) const;

  std::shared_ptr<detail::Storage> storage_;
  void* data_ = nullptr;
  Shape shape_{0};
  Strides strides_{1};
  std::int64_t size_ = 0;
  Device device_;
  DType dtype_ = DType::float32;
  bool contiguous_ = true;
  bool writable_ = true;
};

/// A contiguous tensor whose elements are not initialised.
PUMICE_API Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = {});
PUMICE_API Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});

}  // namespace pumice
