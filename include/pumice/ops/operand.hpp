#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include <pumice/tensor.hpp>

namespace pumice {

/// A number that, like a Python scalar in NumPy, takes the dtype of the tensor that it meets.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      bits_ = static_cast<std::uint64_t>(+value);
      dtype_ = real_ > 0 && bits_ >> 63 != 0 ? DType::uint64 : DType::int64;
      if (std::is_same_v<T, bool>) dtype_ = DType::bool_;
    }
  }

  /// The dtype that it has alone: bool, int64, uint64 (from 2^63 up) or float64.
  constexpr DType dtype() const { return dtype_; }
  /// The nearest float64.
  constexpr double real() const { return real_; }
  /// A bool's or an integer's value, modulo 2^64.
  constexpr std::uint64_t bits() const { return bits_; }

 private:
  double real_;
  std::uint64_t bits_ = 0;
  DType dtype_ = DType::float64;
};

/// A parameter that takes a tensor or a number. It refers to the tensor, so do not store one.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar scalar) : scalar_(scalar) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T value) : scalar_(value) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = false;
};

/// Where an op writes its result, which it also returns. It may overlap the inputs.
using Out = std::optional<Tensor>;

/// NumPy 2's promotion. bfloat16 promotes as float16 does, and the two together give float32.
PUMICE_API DType promote_types(DType a, DType b);
/// The same, except that a number raises only the kind (bool, integer, float), not the size.
PUMICE_API DType result_type(const Operand& a, const Operand& b);

}  // namespace pumice
