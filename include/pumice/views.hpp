#pragma once

#include <cstdint>
#include <optional>

#include <pumice/tensor.hpp>

// Views share their argument's storage and launch no work. A negative axis counts from the last.
namespace pumice {

/// One size may be -1. Copies only if the strides cannot express the new shape.
PUMICE_API Tensor reshape(const Tensor& a, const Shape& shape);

/// Reverses the axes.
PUMICE_API Tensor transpose(const Tensor& a);
/// Axis `i` of the result is axis `axes[i]` of `a`.
PUMICE_API Tensor transpose(const Tensor& a, const Shape& axes);

/// Read-only wherever it repeats elements.
PUMICE_API Tensor broadcast_to(const Tensor& a, const Shape& shape);

/// Python's `start:stop:step` along one axis.
PUMICE_API Tensor slice(const Tensor& a, int axis, std::optional<std::int64_t> start,
                        std::optional<std::int64_t> stop, std::int64_t step = 1);

/// One position along `axis`, which is dropped.
PUMICE_API Tensor select(const Tensor& a, int axis, std::int64_t index);

}  // namespace pumice
