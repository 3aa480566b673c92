#include <cmath>

#include <pumice/sparse/conv.hpp>
#include <pumice/sparse/pooling.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/rows/job.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/edge_list.hpp"
#include "sparse/pool_into.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

/// The rows sorted by batch, and where each batch starts. By default, one batch has every row.
struct Batches {
  std::int64_t count = 1;
  Tensor order{};
  Tensor splits{};

  const std::int64_t* counted_for(Pooling pooling) const {
    return pooling == Pooling::average ? splits.data<std::int64_t>() : nullptr;
  }
};

Batches sort_by_batch(const Stream& stream, const Tensor& indices, std::int64_t count) {
  // Inverting a one-row list, whose edges lead to the batch numbers, sorts the rows by batch.
  const EdgeList list{
      select(indices, 1, 0).contiguous(), {}, zeros({2}, DType::int64, stream.device()), count, {}};
  Inversion sorted = invert(stream, list, nullptr);
  return {count, sorted.order, sorted.splits};
}

struct Pooled {
  Tensor values;
  Tensor winners;
};

/// Pools parts of each batch, and then the parts. Only the shapes decide the order of the sums.
Pooled pool_batches(const Stream& stream, const Tensor& given, const Batches& batches,
                    Pooling pooling) {
  const Tensor features = with_dense_rows(given);
  const std::int64_t rows = features.shape()[0];
  const std::int64_t channels = features.shape()[1];
  const std::int64_t usual = rows / std::max<std::int64_t>(batches.count, 1);
  const int parts = static_cast<int>(std::sqrt(usual)) + 1;
  const auto allocate = [&](std::int64_t count) {
    const Shape shape{count, channels};
    return Pooled{empty(shape, sum_dtype(features.dtype()), stream.device()),
                  pooling == Pooling::max ? empty(shape, DType::int32, stream.device()) : Tensor()};
  };
  const Pooled partial = allocate(batches.count * parts);
  Pooled whole = allocate(batches.count);
  visit_float(features.dtype(), [&]<class T>() {
    using Sum = SumOf<T>;
    for_each_row(stream, batches.count * parts, channels, parts,
                 PoolParts<T>{{static_cast<const std::int64_t*>(batches.splits.data()), rows},
                              parts,
                              static_cast<const std::int32_t*>(batches.order.data()),
                              row_array<const T>(features),
                              row_array<Sum>(partial.values),
                              row_array<std::int32_t>(partial.winners)});
    for_each_row(stream, batches.count, channels, parts,
                 PoolParts<Sum>{{nullptr, parts},
                                1,
                                nullptr,
                                row_array<const Sum>(partial.values),
                                row_array<Sum>(whole.values),
                                row_array<std::int32_t>(whole.winners),
                                row_array<const std::int32_t>(partial.winners),
                                batches.counted_for(pooling)});
  });
  return whole;
}

Tensor spread(const Stream& stream, const Tensor& values, const Coordinates& coordinates,
              const Tensor& winners, const std::int64_t* counted_splits) {
  const Tensor dense = with_dense_rows(values);
  Tensor out = empty({coordinates.rows(), values.shape()[1]}, values.dtype(), values.device());
  visit_float(out.dtype(), [&]<class T>() {
    for_each_row(stream, out.shape()[0], out.shape()[1], 2,
                 SpreadBatches<T>{cell_array(coordinates.indices()), row_array<const T>(dense),
                                  row_array<const std::int32_t>(winners), counted_splits,
                                  row_array<T>(out)});
  });
  return out;
}

}  // namespace

Tensor global_pool(const Tensor& features, const Coordinates& coordinates, Pooling pooling,
                   std::optional<std::int64_t> batches) {
  constexpr std::string_view op = "global_pool";
  const Stream& stream = op_stream(op, features, coordinates.indices());
  check_features(op, "features", features, coordinates.rows());
  const Batches sorted = sort_by_batch(stream, coordinates.indices(),
                                       CoordinateSet::of(coordinates).batch_count(op, batches));
  return pool_batches(stream, features, sorted, pooling).values.astype(features.dtype());
}

Tensor global_pool_gradient(const Tensor& features, const Tensor& gradient,
                            const Coordinates& coordinates, Pooling pooling) {
  constexpr std::string_view op = "global_pool_gradient";
  const Stream& stream = op_stream(op, features, gradient, coordinates.indices());
  check_features(op, "features", features, coordinates.rows());
  check_features(op, "gradient", gradient, -1);
  const std::int64_t count = CoordinateSet::of(coordinates).batch_count(op, gradient.shape()[0]);
  check_tensor(op, "gradient", gradient, {count, features.shape()[1]}, features.dtype());

  Batches batches;
  if (pooling != Pooling::sum) batches = sort_by_batch(stream, coordinates.indices(), count);
  Tensor winners;
  if (pooling == Pooling::max) {
    winners = pool_batches(stream, features, batches, pooling).winners;
  }
  return spread(stream, gradient, coordinates, winners, batches.counted_for(pooling));
}

Tensor bias_gradient(const Tensor& gradient) {
  const Stream& stream = op_stream("bias_gradient", gradient);
  check_features("bias_gradient", "gradient", gradient, -1);
  return select(pool_batches(stream, gradient, {}, Pooling::sum).values, 0, 0);
}

}  // namespace pumice::sparse

namespace pumice::detail {

Tensor spread_batches(const Tensor& values, const sparse::Coordinates& coordinates) {
  constexpr std::string_view op = "broadcast";
  const Stream& stream = op_stream(op, values, coordinates.indices());
  check_features(op, "values", values, -1);
  CoordinateSet::of(coordinates).batch_count(op, values.shape()[0]);
  return sparse::spread(stream, values, coordinates, {}, nullptr);
}

}  // namespace pumice::detail
