#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <pumice/sparse/activation.hpp>
#include <pumice/sparse/kernel_map.hpp>
#include <pumice/tensor.hpp>

namespace pumice::detail {
class PackedFilters;
}

namespace pumice::sparse {

/// Convolution weights, with the layouts that kernels want cached beside them. Keep one for as long
/// as the weights stay unchanged. Any thread or stream may use it.
class PUMICE_API Filter {
 public:
  /// `weights`: floats [taps, in / groups, out], or without the first axis for one tap, with any
  /// strides. Not copied. Group g links the g-th run of input channels to the g-th run of outputs.
  /// A `dtype` is that of the features, for weights that are kept in another, as under autocast.
  Filter(const Tensor& weights, int groups = 1, std::optional<DType> dtype = {});

  /// [taps, in / groups, out].
  const Tensor& weights() const;
  int groups() const;
  DType dtype() const;

 private:
  friend class detail::PackedFilters;
  std::shared_ptr<detail::PackedFilters> packed_;
};

/// The result is `relu(sum * scale + bias + residual)`, computed in the same pass as the sum.
struct ConvOptions {
  /// Each is [out], in float32, or in float64 for float64 features. Other floats are converted.
  std::optional<Tensor> scale{};
  std::optional<Tensor> bias{};
  /// [output rows, out], in the features' dtype.
  std::optional<Tensor> residual{};
  bool relu = false;
  /// Where to write. A slice of a wider tensor's columns is written in place.
  std::optional<Tensor> out{};
  /// Lets float32 products round their factors to 10 bits on GPUs that are faster that way.
  bool allow_tf32 = false;
  /// Private, for Pumice's tests: it may change or go. One of `detail::conv_kernels()`, or empty
  /// for the best.
  std::string kernel{};
  /// Private: it may change or go. It takes the place of `relu`, which means `Kind::relu`.
  detail::Activation activation{};
};

/// `out[o] = sum over taps t of features[map.table()[t, o]] @ weights[t]`. `features` is [input
/// rows, in] in the filter's dtype; 16-bit floats accumulate in float32. The same inputs give the
/// same bits on one device. Does not wait.
PUMICE_API Tensor conv(const Tensor& features, const Filter& filter, const KernelMap& map,
                       const ConvOptions& options = {});

/// A one-tap convolution of each row with itself.
PUMICE_API Tensor linear(const Tensor& features, const Filter& filter,
                         const ConvOptions& options = {});

struct GradientOptions {
  /// For the features' gradient: another, which is added in the same pass. It may be `out`.
  std::optional<Tensor> residual{};
  /// Where to write, with any strides.
  std::optional<Tensor> out{};
  bool allow_tf32 = false;
  /// Private, as in ConvOptions. For a filter, one of `detail::filter_gradient_kernels()`.
  std::string kernel{};
};

// In each of these, `gradient` is that of the plain sum, [output rows, out], in the filter's dtype.
// They accumulate and repeat as `conv` does, and do not wait.

/// [input rows, in].
PUMICE_API Tensor conv_feature_gradient(const Tensor& gradient, const Filter& filter,
                                        const KernelMap& map, const GradientOptions& options = {});
/// With the shape and dtype of `filter.weights()`, whose values it does not read.
PUMICE_API Tensor conv_filter_gradient(const Tensor& features, const Tensor& gradient,
                                       const Filter& filter, const KernelMap& map,
                                       const GradientOptions& options = {});
PUMICE_API Tensor linear_feature_gradient(const Tensor& gradient, const Filter& filter,
                                          const GradientOptions& options = {});
PUMICE_API Tensor linear_filter_gradient(const Tensor& features, const Tensor& gradient,
                                         const Filter& filter, const GradientOptions& options = {});
/// [out], in float32, or in float64 for a float64 gradient.
PUMICE_API Tensor bias_gradient(const Tensor& gradient);

}  // namespace pumice::sparse

namespace pumice::detail {

/// The names of the kernels that `device` has for this dtype.
PUMICE_API std::vector<std::string> conv_kernels(Device device, DType dtype,
                                                 bool allow_tf32 = false);
PUMICE_API std::vector<std::string> filter_gradient_kernels(Device device, DType dtype,
                                                            bool allow_tf32 = false);

}  // namespace pumice::detail
