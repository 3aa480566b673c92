#pragma once

#include <cstdint>

#include <pumice/dtype.hpp>

namespace pumice::detail {

enum class Reduction : std::uint8_t { sum, prod, min, max, argmin, argmax };

/// A dense array as lines along one axis: [outer, length, inner]. No size is zero.
struct AxisSplit {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
};

/// The dtype in which a reduction holds its values.
constexpr DType accumulator_of(Reduction reduction, DType dtype) {
  if (is_floating(dtype)) return dtype == DType::float64 ? dtype : DType::float32;
  if (reduction != Reduction::sum && reduction != Reduction::prod) return dtype;
  return is_unsigned(dtype) ? DType::uint64 : DType::int64;
}

/// Reduces each line into a target of [outer, inner] accumulators, or of int64 positions. The order
/// of the operations depends on the sizes alone.
struct ReduceJob {
  Reduction reduction;
  DType dtype;
  AxisSplit lines;
  const void* source;
  void* target;
};

/// Running sums or products along each line, of a dtype that is its own accumulator. The two arrays
/// may be one.
struct ScanJob {
  Reduction reduction;
  DType dtype;
  AxisSplit lines;
  const void* source;
  void* target;
};

}  // namespace pumice::detail
