#pragma once

#include <cstdint>

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// Casts `source` into `target`, to which it broadcasts and which it does not overlap.
struct CopyJob {
  const Tensor& target;
  const Tensor& source;
};

/// Sets each element of `target` to the low bytes of `bits`.
struct FillJob {
  const Tensor& target;
  std::uint64_t bits;
};

/// Splits dense matrices. Either target may be null.
struct TriangleJob {
  const void* source;
  void* upper;  ///< Gets the diagonal and what is above it.
  void* lower;  ///< Gets what is below the diagonal, and `diagonal_bits` on it.
  int element_bytes;
  std::int64_t matrices;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t diagonal;  ///< From `-rows` to `columns`.
  std::uint64_t diagonal_bits;
};

}  // namespace pumice::detail
