#pragma once

// Python objects as the operands of ops.

#include <optional>

#include <pumice/ops/operand.hpp>

#include "binding.hpp"

namespace pumice::python {

/// Null unless the object is a Tensor.
inline const Tensor* tensor_in(nb::handle object) {
  static const nb::handle type = nb::type<Tensor>();
  return object.type().is(type) && nb::inst_ready(object) ? nb::inst_ptr<Tensor>(object) : nullptr;
}

/// Whether this is Python's own bool, int or float. NumPy's scalars keep their dtype, as arrays do.
inline bool is_number(nb::handle object) {
  return PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr()) ||
         PyBool_Check(object.ptr());
}

/// What becomes of an int that does not fit in 64 bits.
enum class HugeInt : std::uint8_t { refuse, to_float, to_infinity };

inline HugeInt huge_int_for(DType dtype) {
  return is_floating(dtype) ? HugeInt::to_float : HugeInt::refuse;
}

/// Any object, which the stubs give as a float.
using Number = nb::typed<nb::handle, double>;

Scalar scalar_from_python(nb::handle number, HugeInt huge = HugeInt::refuse);

/// A tensor, a number, or anything else that `asarray` takes, which is put on `device`.
class HeldOperand {
 public:
  HeldOperand(nb::handle object, Device device, HugeInt huge) : tensor_(tensor_in(object)) {
    if (tensor_ == nullptr) convert(object, device, huge);
  }
  HeldOperand(const HeldOperand&) = delete;
  HeldOperand& operator=(const HeldOperand&) = delete;

  operator Operand() const { return tensor_ != nullptr ? Operand(*tensor_) : Operand(scalar_); }
  std::int64_t size() const { return tensor_ != nullptr ? tensor_->size() : 1; }
  bool is_on_host() const { return tensor_ == nullptr || tensor_->device().is_host(); }

 private:
  void convert(nb::handle object, Device device, HugeInt huge);

  const Tensor* tensor_;
  std::optional<Tensor> converted_;
  Scalar scalar_ = false;
};

/// Releases the GIL unless the work is sure to take less time than that would.
class ReleaseGilUnless {
 public:
  static constexpr std::int64_t few_elements = 256;

  explicit ReleaseGilUnless(bool brief) {
    if (!brief) released_.emplace();
  }

 private:
  std::optional<nb::gil_scoped_release> released_;
};

}  // namespace pumice::python
