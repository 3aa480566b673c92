#include <pumice/sparse/conv.hpp>

#include "core/op_stream.hpp"
#include "sparse/contractions.hpp"
#include "sparse/maps/map_tables.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

Tensor forward(std::string_view op, const Tensor& features, const Filter& filter,
               const KernelMap* map, const ConvOptions& options) {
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

}  // namespace

Tensor conv(const Tensor& features, const Filter& filter, const KernelMap& map,
            const ConvOptions& options) {
  return forward("conv", features, filter, &map, options);
}

Tensor linear(const Tensor& features, const Filter& filter, const ConvOptions& options) {
  return forward("linear", features, filter, nullptr, options);
}

Tensor conv_feature_gradient(const Tensor& gradient, const Filter& filter, const KernelMap& map,
                             const GradientOptions& options) {
  return backward_to_features("conv_feature_gradient", gradient, filter, &map, options);
}

Tensor linear_feature_gradient(const Tensor& gradient, const Filter& filter,
                               const GradientOptions& options) {
  return backward_to_features("linear_feature_gradient", gradient, filter, nullptr, options);
}

Tensor conv_filter_gradient(const Tensor& features, const Tensor& gradient, const Filter& filter,
                            const KernelMap& map, const GradientOptions& options) {
  return backward_to_filter("conv_filter_gradient", features, gradient, filter, &map, options);
}

Tensor linear_filter_gradient(const Tensor& features, const Tensor& gradient, const Filter& filter,
                              const GradientOptions& options) {
  return backward_to_filter("linear_filter_gradient", features, gradient, filter, nullptr, options);
}

}  // namespace pumice::sparse
