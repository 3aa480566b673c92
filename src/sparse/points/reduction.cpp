#include "sparse/points/reduction.hpp"

#include <pumice/ops/elementwise.hpp>
#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "kernels/points/job.hpp"
#include "sparse/edge_list.hpp"
#include "sparse/points/arguments.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {

void check_reducible(std::string_view op, const char* name, const Tensor& values,
                     std::int64_t rows) {
  const DType dtype = values.dtype();
  if (!is_floating(dtype) && dtype != DType::int32 && dtype != DType::int64) {
    fail(ErrorKind::type, op, ": got ", dtype, " ", name, "; expected floats, int32 or int64");
  }
  check_shape(op, name, values, values.ndim() > 0 ? with_rows(values.shape(), rows) : Shape{rows},
              "[rows, ...]");
}

sparse::Maxima reduce_segments(const Stream& stream, const Tensor& values, const Segments& segments,
                               sparse::Pooling pooling) {
  const Device device = stream.device();
  const bool is_max = pooling == sparse::Pooling::max;
  const Shape shape = with_rows(values.shape(), segments.count());
  sparse::Maxima result{empty(shape, values.dtype(), device),
                        is_max ? empty(shape, DType::int64, device) : Tensor()};
  if (result.values.size() == 0) return result;

  const std::int64_t rows = values.shape(0);
  const std::int64_t channels = result.values.size() / segments.count();
  const Tensor matrix = with_dense_rows(reshape(values, {rows, channels}));
  const Spans spans = spans_for(stream, channels);
  visit_one_of<Float16, BFloat16, float, double, std::int32_t, std::int64_t>(
      values.dtype(), [&]<class T>() {
        using Reduce = ReduceSegments<T>;
        using Sum = typename Reduce::Sum;
        const std::int64_t chunks = rows / Reduce::chunk;
        const Tensor partial = empty({chunks, channels}, dtype_of<Sum>(), device);
        const Tensor winners = is_max ? empty(partial.shape(), DType::int32, device) : Tensor();
        Reduce reduce{segments.splits.data<std::int64_t>(),
                      segments.count(),
                      static_cast<const std::int32_t*>(segments.order.data()),
                      row_array<const T>(matrix),
                      spans,
                      pooling == sparse::Pooling::average,
                      {partial.data<Sum>(), channels},
                      {result.values.data<T>(), channels},
                      {static_cast<std::int32_t*>(winners.data()), channels},
                      {static_cast<std::int64_t*>(result.indices.data()), channels}};
        run_point_kernel(stream, chunks * spans.per_row, Reduce::chunk * spans.width, reduce);
        reduce.is_first_pass = false;
        const std::int64_t usual = std::min<std::int64_t>(rows / segments.count(), Reduce::chunk);
        const std::int64_t cost = 10 + (usual + 1) * spans.width;
        run_point_kernel(stream, segments.count() * spans.per_row, cost, reduce);
      });
  return result;
}

Tensor lowest_finite(const Stream& stream, const Tensor& positions, const Tensor& splits) {
  const Tensor negated =
      where(isfinite(positions), negative(positions), -std::numeric_limits<double>::infinity());
  return negative(reduce_segments(stream, negated, {splits}, sparse::Pooling::max).values);
}

Segments group_by_index(const Stream& stream, const Tensor& index, std::int64_t count) {
  // Inverting a one-row list, whose edges lead to the groups, sorts the rows by group.
  const EdgeList list{index, {}, zeros({2}, DType::int64, stream.device()), count, {}};
  const Inversion sorted = invert(stream, list, nullptr);
  return {sorted.splits, sorted.order};
}

}  // namespace pumice::detail
