#include "sparse/dense_grid.hpp"

#include <pumice/ops/creation.hpp>

#include "core/fail.hpp"
#include "kernels/geometry/job.hpp"
#include "kernels/rows/job.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {

using sparse::Coordinates;

std::int64_t count_cells(std::string_view op, const Shape& grid) {
  std::int64_t count = 1;
  for (int c = 0; c < grid.size(); ++c) {
    if (grid[c] <= max_rows) count *= grid[c];
    if (grid[c] > max_rows || count > max_rows || (c > 0 && grid[c] == 0)) {
      fail(ErrorKind::value, op, ": got a grid of shape ", grid,
           "; expected no empty extent, and up to ", max_rows, " cells");
    }
  }
  return count;
}

Coordinates cells_at(const Stream& stream, const Shape& grid, const Tensor& positions) {
  Bounds bounds;
  for (int c = 0; c < grid.size(); ++c) bounds.high[c] = std::max<std::int64_t>(grid[c] - 1, 0);
  const Tensor cells = empty({positions.size(), grid.size()}, DType::int32, stream.device());
  UnravelCells unravel{positions.data<std::int32_t>(), {}, cell_array(cells)};
  std::ranges::copy(grid, unravel.sizes);
  for_each_item(stream, positions.size(), unravel);
  return CoordinateSet::make(stream, cells, bounds, {grid.begin() + 1, grid.end()});
}

Coordinates all_cells(std::string_view op, const Stream& stream, const Shape& grid) {
  return cells_at(stream, grid, arange(0, count_cells(op, grid), 1, DType::int32, stream.device()));
}

Shape dense_shape(std::string_view op, const Coordinates& coordinates,
                  std::optional<std::int64_t> batches, std::int64_t channels) {
  if (coordinates.extent().empty()) {
    fail(ErrorKind::value, op, ": the grid is unbounded; give its coordinates an extent");
  }
  Shape shape{CoordinateSet::of(coordinates).batch_count(op, batches)};
  for (const int size : coordinates.extent()) shape.push_back(size);
  shape.push_back(channels);
  return shape;
}

void move_dense(const Stream& stream, const Coordinates& coordinates, const Tensor& dense,
                const Tensor& features, bool into_dense) {
  const Tensor& indices = coordinates.indices();
  const Tensor first_rows =
      CoordinateSet::of(coordinates).may_repeat ? coordinates.find(indices) : Tensor();
  visit_float(dense.dtype(), [&]<class T>() {
    MoveDense<T> move{cell_array(indices),
                      static_cast<const std::int32_t*>(first_rows.data()),
                      dense.data<T>(),
                      {},
                      dense.strides().back(),
                      row_array<T>(features),
                      into_dense};
    std::copy(dense.strides().begin(), dense.strides().end() - 1, move.cell_stride);
    for_each_row(stream, coordinates.rows(), features.shape()[1], 2, move);
  });
}

}  // namespace pumice::detail
