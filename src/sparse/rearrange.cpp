#include <pumice/sparse/rearrange.hpp>

#include <pumice/ops/creation.hpp>
#include <pumice/sparse/pooling.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/rows/job.hpp"
#include "ops/positions.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/dense_grid.hpp"
#include "sparse/maps/map_tables.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

/// `sources` is int32 [output rows], with no row in it twice.
KernelMap one_tap_map(const Stream& stream, const Coordinates& inputs, const Coordinates& outputs,
                      const Tensor& sources) {
  return MapTables::make(
      inputs, outputs,
      std::make_shared<MapTables>(stream, GridWindow{}, reshape(sources, {1, sources.size()}),
                                  inputs.rows(), MapTables::Pairing::one_to_one));
}

Bounds union_bounds(const CoordinateSet& a, const CoordinateSet& b) {
  Bounds both = a.rows > 0 ? a.bounds : b.bounds;
  for (int c = 0; b.rows > 0 && c < max_columns; ++c) {
    both.low[c] = std::min(both.low[c], b.bounds.low[c]);
    both.high[c] = std::max(both.high[c], b.bounds.high[c]);
  }
  return both;
}

Coordinates unite(const Stream& stream, CoordinateSet& a, CoordinateSet& b) {
  if (a.dims != b.dims || a.extent != b.extent) {
    fail(ErrorKind::value, "add: got a grid of ", a.dims, " dims with the extent ",
         Shape(a.extent.begin(), a.extent.end()), " and one of ", b.dims, " with ",
         Shape(b.extent.begin(), b.extent.end()), "; they must match");
  }
  if (a.rows + b.rows > max_rows) {
    fail(ErrorKind::value, "add: got ", a.rows + b.rows, " rows in all; the limit is ", max_rows);
  }
  const Tensor cells = concatenate({a.indices(stream), b.indices(stream)}, 0);
  const Bounds bounds = union_bounds(a, b);
  return CoordinateSet::make(stream, group_cells(stream, cells, bounds).distinct, bounds, a.extent);
}

Coordinates occupied_cells(const Stream& stream, const Tensor& dense) {
  const Shape grid(dense.shape().begin(), dense.shape().end() - 1);
  const std::int64_t count = count_cells("from_dense", grid);
  const Tensor rows = with_dense_rows(reshape(dense, {count, dense.shape().back()}));
  const Tensor flags = empty({count}, DType::int32, dense.device());
  visit_float(dense.dtype(), [&]<class T>() {
    for_each_row(stream, count, 1, rows.shape()[1] + 1,
                 FlagOccupied<T>{row_array<const T>(rows), static_cast<int>(rows.shape()[1]),
                                 flags.data<std::int32_t>()});
  });
  return cells_at(stream, grid, nonzero_positions(flags).astype(DType::int32));
}

}  // namespace

Pruned prune(const Tensor& features, const Coordinates& coordinates, const Tensor& keep) {
  constexpr std::string_view op = "prune";
  const Stream& stream = op_stream(op, features, coordinates.indices(), keep);
  check_features(op, "features", features, coordinates.rows());
  check_tensor(op, "keep", keep, {coordinates.rows()}, DType::bool_);
  const Tensor kept = nonzero_positions(keep);
  const CoordinateSet& set = CoordinateSet::of(coordinates);
  const Coordinates outputs = CoordinateSet::make(stream, gather_rows(coordinates.indices(), kept),
                                                  set.bounds, set.extent, set.may_repeat);
  return {gather_rows(features, kept),
          one_tap_map(stream, coordinates, outputs, kept.astype(DType::int32))};
}

Added add(const Tensor& first, const Coordinates& first_coordinates, const Tensor& second,
          const Coordinates& second_coordinates) {
  constexpr std::string_view op = "add";
  const Stream& stream =
      op_stream(op, first, first_coordinates.indices(), second, second_coordinates.indices());
  check_features(op, "features", first, first_coordinates.rows());
  check_tensor(op, "the second operand", second, {second_coordinates.rows(), first.shape()[1]},
               first.dtype());
  const Coordinates both =
      unite(stream, CoordinateSet::of(first_coordinates), CoordinateSet::of(second_coordinates));
  const auto map_from = [&](const Coordinates& operand) {
    return one_tap_map(stream, operand, both, operand.find(both.indices()));
  };
  Added sum{{}, map_from(first_coordinates), map_from(second_coordinates)};
  sum.features = pool(first, sum.from_first, Pooling::sum);
  const Tensor dense = with_dense_rows(second);
  visit_float(first.dtype(), [&]<class T>() {
    for_each_row(
        stream, both.rows(), first.shape()[1], 2,
        SumTaps<T>{.taps = MapTables::forward(op, stream, sum.from_second).tap_rows(stream),
                   .features = row_array<const T>(dense),
                   .out = row_array<T>(sum.features),
                   .epilogue = {.residual = sum.features.data(),
                                .residual_stride = sum.features.strides()[0]}});
  });
  return sum;
}

Tensor moved_gradient(const Tensor& gradient, const KernelMap& map) {
  check_features("moved_gradient", "gradient", gradient, map.outputs().rows());
  return pool(gradient, map.inverse(), Pooling::sum);
}

Tensor to_dense(const Tensor& features, const Coordinates& coordinates,
                std::optional<std::int64_t> batches) {
  constexpr std::string_view op = "to_dense";
  const Stream& stream = op_stream(op, features, coordinates.indices());
  check_features(op, "features", features, coordinates.rows());
  Tensor dense = zeros(dense_shape(op, coordinates, batches, features.shape()[1]), features.dtype(),
                       features.device());
  move_dense(stream, coordinates, dense, with_dense_rows(features), true);
  return dense;
}

Tensor to_dense_gradient(const Tensor& gradient, const Coordinates& coordinates) {
  constexpr std::string_view op = "to_dense_gradient";
  const Stream& stream = op_stream(op, gradient, coordinates.indices());
  const Shape shape = dense_shape(op, coordinates, gradient.shape(0), gradient.shape(-1));
  check_tensor(op, "gradient", gradient, shape, gradient.dtype());
  Tensor rows = empty({coordinates.rows(), shape.back()}, gradient.dtype(), gradient.device());
  check_features(op, "gradient", rows, -1);
  move_dense(stream, coordinates, gradient, rows, false);
  return rows;
}

Occupied from_dense(const Tensor& dense) {
  const Stream& stream = op_stream("from_dense", dense);
  if (!is_floating(dense.dtype()) || dense.ndim() < 3 || dense.ndim() > max_columns + 1 ||
      dense.shape(-1) > max_channels) {
    fail(ErrorKind::value, "from_dense: got ", dense.dtype(), " ", dense.shape(),
         "; expected floats [batches, extent..., channels] with 1 to ", max_grid_dims, " dims");
  }
  const Coordinates coordinates = occupied_cells(stream, dense);
  return {to_dense_gradient(dense, coordinates), coordinates};
}

}  // namespace pumice::sparse
