#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include <pumice/tensor.hpp>

// Reductions work in blocks that the layout alone fixes, so on one device their results have the
// same bits on every run and at any thread count.
namespace pumice {

/// The axes to reduce: one, a list, or by default all.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : list_(Shape{axis}) {}
  Axes(std::initializer_list<std::int64_t> axes) : list_(Shape(axes)) {}
  Axes(const Shape& axes) : list_(axes) {}

  const std::optional<Shape>& list() const { return list_; }

 private:
  std::optional<Shape> list_;
};

/// Bool and signed integers give int64, and unsigned ones uint64. 16-bit floats add up in float32.
PUMICE_API Tensor sum(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
PUMICE_API Tensor prod(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
/// Bool and integers give float64.
PUMICE_API Tensor mean(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
/// NaN wins. An empty axis is an error.
PUMICE_API Tensor min(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
PUMICE_API Tensor max(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
PUMICE_API Tensor any(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
PUMICE_API Tensor all(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
/// Gives int64.
PUMICE_API Tensor count_nonzero(const Tensor& a, const Axes& axes = {}, bool keepdims = false);
/// The sum of the squared distances from the mean, over their number less `correction`; or NaN if
/// that is not positive. Has the dtypes of `mean`.
PUMICE_API Tensor var(const Tensor& a, const Axes& axes = {}, bool keepdims = false,
                      double correction = 0);
/// The square root of `var`, which NumPy calls `std`.
PUMICE_API Tensor stddev(const Tensor& a, const Axes& axes = {}, bool keepdims = false,
                         double correction = 0);

/// The int64 position of the first NaN, or else of the first extreme. With no axis, it counts
/// elements in row-major order.
PUMICE_API Tensor argmin(const Tensor& a, std::optional<int> axis = {}, bool keepdims = false);
PUMICE_API Tensor argmax(const Tensor& a, std::optional<int> axis = {}, bool keepdims = false);

/// Running sums, with the dtypes of `sum`. With no axis, over the flattened tensor.
PUMICE_API Tensor cumsum(const Tensor& a, std::optional<int> axis = {});
/// Running sums and products, which start with 0 or 1 if `include_initial`. A tensor with more than
/// one axis needs `axis`.
PUMICE_API Tensor cumulative_sum(const Tensor& a, std::optional<int> axis = {},
                                 bool include_initial = false);
PUMICE_API Tensor cumulative_prod(const Tensor& a, std::optional<int> axis = {},
                                  bool include_initial = false);
/// Each element less the one before it along `axis`, `n` times over. For bool, whether they differ.
PUMICE_API Tensor diff(const Tensor& a, std::int64_t n = 1, int axis = -1);

}  // namespace pumice
