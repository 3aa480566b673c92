#pragma once

#include <pumice/ops/operand.hpp>

namespace pumice {

struct MatmulOptions {
  /// Lets a GPU round float32 inputs to 10 bits of mantissa, and so use its tensor cores.
  bool allow_tf32 = false;
};

/// NumPy's matrix product over the last two axes; the others broadcast. A vector is a row on the
/// left and a column on the right. Integers are exact and wrap around, and 16-bit floats add up in
/// float32. Transposed and sliced views are read in place.
///
/// `out` has the result's shape and dtype, and may overlap the inputs.
PUMICE_API Tensor matmul(const Tensor& a, const Tensor& b, const Out& out = {},
                         const MatmulOptions& options = {});

/// `beta * input + alpha * matmul(a, b)`, where `input` broadcasts to the product's shape. With a
/// `beta` of 0, its values are not read. Pass it as `out` too, to accumulate in place.
PUMICE_API Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta = 1,
                        Scalar alpha = 1, const Out& out = {}, const MatmulOptions& options = {});

}  // namespace pumice
