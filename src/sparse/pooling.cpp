#include <pumice/sparse/pooling.hpp>

#include "core/op_stream.hpp"
#include "kernels/rows/job.hpp"
#include "sparse/maps/map_tables.hpp"
#include "sparse/pool_into.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {

void pool_into(const Tensor& out, const Tensor& features, const sparse::KernelMap& map,
               sparse::Pooling pooling, const Epilogue& epilogue) {
  TapTable& table = MapTables::forward("pool", op_stream("pool", features, out), map);
  pool_into(out, features, table, pooling, epilogue);
}

void pool_into(const Tensor& out, const Tensor& features, TapTable& table, sparse::Pooling pooling,
               const Epilogue& epilogue) {
  constexpr std::string_view op = "pool";
  const Stream& stream = op_stream(op, features, out);
  check_features(op, "features", features, table.inputs);
  check_tensor(op, "the result", out, {table.rows, features.shape()[1]}, features.dtype());
  const Tensor dense = with_dense_rows(features);
  const TapRows taps = table.tap_rows(stream);
  const auto run = [&](const auto& functor) {
    for_each_row(stream, table.rows, features.shape()[1], table.taps, functor);
  };
  visit_float(features.dtype(), [&]<class T>() {
    const auto rows = row_array<const T>(dense);
    if (pooling == sparse::Pooling::max) {
      return run(MaxTaps<T>{taps, rows, row_array<T>(out), {}, epilogue});
    }
    const SumTaps<T> sum{.taps = taps,
                         .features = rows,
                         .out = row_array<T>(out),
                         .average = pooling == sparse::Pooling::average,
                         .epilogue = epilogue};
    if (epilogue.has_rare_activation()) return run(ActivateTaps<T>{sum});
    run(sum);
  });
}

Tensor pool_gradient(const Tensor& features, const Tensor& gradient, TapTable& table,
                     TapTable& adjoint, sparse::Pooling pooling) {
  using sparse::Pooling;
  const Stream& stream = op_stream("pool_gradient", gradient);
  const std::int64_t channels = gradient.shape()[1];
  Tensor out = empty({table.inputs, channels}, gradient.dtype(), gradient.device());
  const TapRows taps = table.tap_rows(stream);
  const TapRows readers = adjoint.tap_rows(stream);
  const Tensor dense = with_dense_rows(gradient);
  visit_float(gradient.dtype(), [&]<class T>() {
    if (pooling == Pooling::max) {
      const Tensor inputs = with_dense_rows(features);
      const Tensor winners = empty(gradient.shape(), DType::int32, stream.device());
      for_each_row(
          stream, table.rows, channels, table.taps,
          MaxTaps<T>{taps, row_array<const T>(inputs), {}, row_array<std::int32_t>(winners)});
      for_each_row(stream, table.inputs, channels, table.taps,
                   CollectWins<T>{readers, row_array<const T>(dense),
                                  row_array<const std::int32_t>(winners), row_array<T>(out)});
      return;
    }
    const Tensor counts =
        empty({pooling == Pooling::average ? table.rows : 0}, DType::int32, stream.device());
    for_each_row(
        stream, counts.size(), 1, table.taps,
        SumTaps<T>{.taps = taps, .features = {}, .out = {}, .counts = counts.data<std::int32_t>()});
    for_each_row(stream, table.inputs, channels, table.taps,
                 SumTaps<T>{.taps = readers,
                            .features = row_array<const T>(dense),
                            .out = row_array<T>(out),
                            .input_divisors = counts.data<std::int32_t>()});
  });
  return out;
}

}  // namespace pumice::detail

namespace pumice::sparse {

using namespace detail;

Tensor pool(const Tensor& features, const KernelMap& map, Pooling pooling) {
  check_features("pool", "features", features, -1);
  Tensor out =
      empty({map.outputs().rows(), features.shape()[1]}, features.dtype(), features.device());
  pool_into(out, features, map, pooling, {});
  return out;
}

Tensor pool_gradient(const Tensor& features, const Tensor& gradient, const KernelMap& map,
                     Pooling pooling) {
  constexpr std::string_view op = "pool_gradient";
  const Stream& stream = op_stream(op, features, gradient);
  TapTable& table = MapTables::forward(op, stream, map);
  check_features(op, "features", features, table.inputs);
  check_tensor(op, "gradient", gradient, {table.rows, features.shape()[1]}, features.dtype());
  return detail::pool_gradient(features, gradient, table, MapTables::adjoint(op, stream, map).table,
                               pooling);
}

}  // namespace pumice::sparse
