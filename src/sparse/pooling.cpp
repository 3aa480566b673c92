#include <pumice/sparse/pooling.hpp>

#include "core/op_stream.hpp"
#include "kernels/rows/job.hpp"
#include "sparse/map_tables.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using sparse::Pooling;

template <class T>
void pool_as(const Stream& stream, TapTable& table, const Tensor& features, Pooling pooling,
             const Tensor& out) {
  const TapRows taps = table.tap_rows(stream);
  const auto run = [&](const auto& functor) {
    for_each_row(stream, table.rows, features.shape()[1], table.taps, functor);
  };
  if (pooling == Pooling::max) {
    run(MaxTaps<T>{taps, row_array<const T>(features), row_array<T>(out), {}});
  } else {
    run(SumTaps<T>{.taps = taps,
                   .features = row_array<const T>(features),
                   .out = row_array<T>(out),
                   .average = pooling == Pooling::average});
  }
}

template <class T>
void pool_gradient_as(const Stream& stream, TapTable& table, TapTable& adjoint,
                      const Tensor& features, const Tensor& gradient, Pooling pooling,
                      const Tensor& out) {
  const std::int64_t channels = features.shape()[1];
  if (pooling == Pooling::max) {
    const Tensor dense = with_dense_rows(features);
    const Tensor winners = empty(gradient.shape(), DType::int32, stream.device());
    for_each_row(stream, table.rows, channels, table.taps,
                 MaxTaps<T>{table.tap_rows(stream),
                            row_array<const T>(dense),
                            {},
                            row_array<std::int32_t>(winners)});
    for_each_row(stream, adjoint.rows, channels, table.taps,
                 CollectWins<T>{adjoint.tap_rows(stream), row_array<const T>(gradient),
                                row_array<const std::int32_t>(winners), row_array<T>(out)});
    return;
  }
  Tensor counts;
  if (pooling == Pooling::average) {
    counts = empty({table.rows}, DType::int32, stream.device());
    for_each_row(stream, table.rows, 1, table.taps,
                 SumTaps<T>{.taps = table.tap_rows(stream),
                            .features = {},
                            .out = {},
                            .counts = counts.data<std::int32_t>()});
  }
  for_each_row(stream, adjoint.rows, channels, table.taps,
               SumTaps<T>{.taps = adjoint.tap_rows(stream),
                          .features = row_array<const T>(gradient),
                          .out = row_array<T>(out),
                          .input_divisors = static_cast<const std::int32_t*>(counts.data())});
}

}  // namespace
}  // namespace pumice::detail

namespace pumice::sparse {

using detail::MapTables;

Tensor pool(const Tensor& features, const KernelMap& map, Pooling pooling) {
  constexpr std::string_view op = "pool";
  const Stream& stream = detail::op_stream(op, features);
  detail::TapTable& table = MapTables::forward(op, stream, map);
  detail::check_features(op, "features", features, table.inputs);
  Tensor out = empty({table.rows, features.shape()[1]}, features.dtype(), features.device());
  detail::visit_float(features.dtype(), [&]<class T>() {
    detail::pool_as<T>(stream, table, detail::with_dense_rows(features), pooling, out);
  });
  return out;
}

Tensor pool_gradient(const Tensor& features, const Tensor& gradient, const KernelMap& map,
                     Pooling pooling) {
  constexpr std::string_view op = "pool_gradient";
  const Stream& stream = detail::op_stream(op, features, gradient);
  detail::TapTable& table = MapTables::forward(op, stream, map);
  detail::check_features(op, "features", features, table.inputs);
  detail::check_tensor(op, "gradient", gradient, {table.rows, features.shape()[1]},
                       features.dtype());
  Tensor out = empty(features.shape(), features.dtype(), features.device());
  detail::visit_float(features.dtype(), [&]<class T>() {
    detail::pool_gradient_as<T>(stream, table, MapTables::adjoint(op, stream, map).table, features,
                                detail::with_dense_rows(gradient), pooling, out);
  });
  return out;
}

}  // namespace pumice::sparse
