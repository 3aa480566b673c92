#include <pumice/sparse/segments.hpp>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/indexing.hpp>
#include <pumice/views.hpp>

#include "core/layout.hpp"
#include "core/op_stream.hpp"
#include "kernels/points/job.hpp"
#include "sparse/checked_list.hpp"
#include "sparse/points/arguments.hpp"
#include "sparse/points/reduction.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

Maxima reduce_by_splits(std::string_view op, const Tensor& values, const Tensor& row_splits,
                        Pooling pooling) {
  const Stream& stream = op_stream(op, values);
  check_reducible(op, "values", values, any_size);
  return reduce_segments(stream, values,
                         {checked_row_splits(op, stream, row_splits, values.shape(0))}, pooling);
}

Maxima reduce_by_index(std::string_view op, const Tensor& values, const Tensor& index,
                       std::int64_t groups, Pooling pooling) {
  const Stream& stream = op_stream(op, values, index);
  check_reducible(op, "values", values, any_size);
  check_shape(op, "an index", index, {values.shape(0)}, "[rows]");
  check_count(op, "the number of groups", groups);
  check_indices(op, index, -1, groups);
  const Tensor list = integer_list(op, "the index", stream, index);
  return reduce_segments(stream, values, group_by_index(stream, list, groups), pooling);
}

std::int64_t row_size(const Tensor& values) { return checked_count(with_rows(values.shape(), 1)); }

}  // namespace

Tensor segment_sum(const Tensor& values, const Tensor& row_splits) {
  return reduce_by_splits("segment_sum", values, row_splits, Pooling::sum).values;
}

Tensor segment_mean(const Tensor& values, const Tensor& row_splits) {
  return reduce_by_splits("segment_mean", values, row_splits, Pooling::average).values;
}

Maxima segment_max(const Tensor& values, const Tensor& row_splits) {
  return reduce_by_splits("segment_max", values, row_splits, Pooling::max);
}

Tensor scatter_add(const Tensor& values, const Tensor& index, std::int64_t groups) {
  return reduce_by_index("scatter_add", values, index, groups, Pooling::sum).values;
}

Tensor scatter_mean(const Tensor& values, const Tensor& index, std::int64_t groups) {
  return reduce_by_index("scatter_mean", values, index, groups, Pooling::average).values;
}

Maxima scatter_max(const Tensor& values, const Tensor& index, std::int64_t groups) {
  return reduce_by_index("scatter_max", values, index, groups, Pooling::max);
}

Tensor segment_ids(const Tensor& row_splits, std::int64_t rows) {
  constexpr std::string_view op = "segment_ids";
  const Stream& stream = op_stream(op, row_splits);
  check_count(op, "the number of rows", rows);
  const Tensor splits = checked_row_splits(op, stream, row_splits, rows);
  Tensor ids = empty({rows}, DType::int64, stream.device());
  const Spans spans = spans_for(stream, rows);
  run_point_kernel(stream, spans.per_row, 5 * spans.width,
                   NameSegments{splits.data<std::int64_t>(), splits.size() - 1, spans,
                                ids.data<std::int64_t>()});
  return ids;
}

Tensor segment_max_grad(const Tensor& gradient, const Tensor& indices, std::int64_t rows) {
  constexpr std::string_view op = "segment_max_grad";
  const Device device = op_stream(op, gradient, indices).device();
  check_reducible(op, "a gradient", gradient, any_size);
  check_shape(op, "indices", indices, gradient.shape(), "the gradient's");
  check_count(op, "the number of rows", rows);
  check_indices(op, indices, -1, rows);
  const Shape matrix{gradient.shape(0), row_size(gradient)};
  // The index -1 lands in a spare last row.
  const Tensor out = zeros({rows + 1, matrix[1]}, gradient.dtype(), device);
  assign_at(out, {reshape(indices, matrix), arange(0, matrix[1], 1, DType::int64, device)},
            reshape(gradient, matrix));
  return reshape(slice(out, 0, 0, rows), with_rows(gradient.shape(), rows));
}

Tensor ragged_to_dense(const Tensor& values, const Tensor& row_splits, std::int64_t columns,
                       const Tensor& default_value) {
  constexpr std::string_view op = "ragged_to_dense";
  const Stream& stream = op_stream(op, values);
  if (values.ndim() == 0) check_shape(op, "values", values, {any_size}, "[rows, ...]");
  check_count(op, "the number of columns", columns);
  const Tensor splits = checked_row_splits(op, stream, row_splits, values.shape(0));
  Shape shape = with_rows(values.shape(), columns);
  const Tensor padding = empty(shape, values.dtype(), stream.device());
  padding.assign(default_value);
  shape.insert(0, splits.size() - 1);
  Tensor out = empty(shape, values.dtype(), stream.device());
  const Tensor dense = values.contiguous();
  const Spans spans = spans_for(stream, padding.size());
  visit_word(itemsize(values.dtype()), [&]<class Word>() {
    run_point_kernel(
        stream, shape[0] * spans.per_row, 20 + spans.width,
        PadSegments<Word>{splits.data<std::int64_t>(), static_cast<const Word*>(dense.data()),
                          row_size(values), static_cast<const Word*>(padding.data()), spans,
                          static_cast<Word*>(out.data())});
  });
  return out;
}

}  // namespace pumice::sparse
