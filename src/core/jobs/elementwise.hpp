#pragma once

// In these jobs the inputs broadcast to the target, which has elements. An input is either the same
// view as the target or clear of it.

#include <cstdint>

#include <pumice/tensor.hpp>

namespace pumice::detail {

enum class Op : std::uint8_t;

/// A tensor, or if that is null, one element's bytes.
struct Input {
  const Tensor* tensor = nullptr;
  std::uint64_t bits = 0;
};

/// The inputs have `dtype`, and so does the target unless the op gives bool.
struct ElementwiseJob {
  Op op;
  DType dtype;
  const Tensor& target;
  Input a;
  Input b;
};

/// The condition is bool, and the other inputs have the target's dtype.
struct WhereJob {
  const Tensor& target;
  const Tensor& condition;
  Input a;
  Input b;
};

}  // namespace pumice::detail
