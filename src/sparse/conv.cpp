#include <pumice/sparse/conv.hpp>

#include "core/op_stream.hpp"
#include "sparse/contractions.hpp"
#include "sparse/map_tables.hpp"

namespace pumice::detail {
namespace {

using sparse::Filter;
using sparse::GradientOptions;
using sparse::KernelMap;

Tensor forward(std::string_view op, const Tensor& features, const Filter& filter,
               const KernelMap* map, const sparse::ConvOptions& options) {
  const Stream& stream = op_stream(op, features, filter.weights(), options.scale, options.bias,
                                   options.residual, options.out);
  TapTable* table = map != nullptr ? &MapTables::forward(op, stream, *map) : nullptr;
  return convolve(op, stream, features, PackedFilters::of(filter), {}, table, options);
}

Tensor backward_to_features(std::string_view op, const Tensor& gradient, const Filter& filter,
                            const KernelMap* map, const GradientOptions& options) {
  const Stream& stream = op_stream(op, gradient, filter.weights(), options.residual, options.out);
  FilterUse use{.transposed = true};
  TapTable* table = nullptr;
  if (map != nullptr) {
    const MapTables::Adjoint adjoint = MapTables::adjoint(op, stream, *map);
    table = &adjoint.table;
    use.reverses_taps = adjoint.reverses_taps;
  }
  return convolve(op, stream, gradient, PackedFilters::of(filter), use, table,
                  {.residual = options.residual,
                   .out = options.out,
                   .allow_tf32 = options.allow_tf32,
                   .kernel = options.kernel});
}

Tensor backward_to_filter(std::string_view op, const Tensor& features, const Tensor& gradient,
                          const Filter& filter, const KernelMap* map,
                          const GradientOptions& options) {
  if (options.residual)
    fail(ErrorKind::value, op, ": got a residual; only the features' gradient takes one");
  const Stream& stream = op_stream(op, features, gradient, filter.weights(), options.out);
  TapTable* table = map != nullptr ? &MapTables::forward(op, stream, *map) : nullptr;
  return filter_gradient(op, stream, features, gradient, PackedFilters::of(filter), table, options);
}

std::vector<std::string> kernel_names(Contraction contraction, Device device, DType dtype,
                                      bool allow_tf32) {
  ConvProblem problem{contraction, dtype, allow_tf32, false, 1, 1, 1, 1};
  std::vector<std::string> names;
  for (const ConvVariant& variant : variants_for(current_stream(device), problem)) {
    names.emplace_back(variant.name);
  }
  return names;
}

}  // namespace
}  // namespace pumice::detail

namespace pumice::sparse {

Tensor conv(const Tensor& features, const Filter& filter, const KernelMap& map,
            const ConvOptions& options) {
  return detail::forward("conv", features, filter, &map, options);
}

Tensor linear(const Tensor& features, const Filter& filter, const ConvOptions& options) {
  return detail::forward("linear", features, filter, nullptr, options);
}

Tensor conv_feature_gradient(const Tensor& gradient, const Filter& filter, const KernelMap& map,
                             const GradientOptions& options) {
  return detail::backward_to_features("conv_feature_gradient", gradient, filter, &map, options);
}

Tensor linear_feature_gradient(const Tensor& gradient, const Filter& filter,
                               const GradientOptions& options) {
  return detail::backward_to_features("linear_feature_gradient", gradient, filter, nullptr,
                                      options);
}

Tensor conv_filter_gradient(const Tensor& features, const Tensor& gradient, const Filter& filter,
                            const KernelMap& map, const GradientOptions& options) {
  return detail::backward_to_filter("conv_filter_gradient", features, gradient, filter, &map,
                                    options);
}

Tensor linear_filter_gradient(const Tensor& features, const Tensor& gradient, const Filter& filter,
                              const GradientOptions& options) {
  return detail::backward_to_filter("linear_filter_gradient", features, gradient, filter, nullptr,
                                    options);
}

}  // namespace pumice::sparse

namespace pumice::detail {

std::vector<std::string> conv_kernels(Device device, DType dtype, bool allow_tf32) {
  return kernel_names(Contraction::conv, device, dtype, allow_tf32);
}

std::vector<std::string> filter_gradient_kernels(Device device, DType dtype, bool allow_tf32) {
  return kernel_names(Contraction::filter_gradient, device, dtype, allow_tf32);
}

}  // namespace pumice::detail
