#pragma once

// Between lists of voxels and whole grids. A grid's shape is [batches, extent...].

#include <optional>
#include <string_view>

#include <pumice/sparse/coordinates.hpp>

namespace pumice::detail {

/// Throws if an extent is empty, or if there are more cells than a list of voxels can hold.
std::int64_t count_cells(std::string_view op, const Shape& grid);

/// The cells at these int32 row-major positions.
sparse::Coordinates cells_at(const Stream& stream, const Shape& grid, const Tensor& positions);
/// In row-major order.
sparse::Coordinates all_cells(std::string_view op, const Stream& stream, const Shape& grid);

/// [batches, extent..., channels]. Throws if the grid is unbounded.
Shape dense_shape(std::string_view op, const sparse::Coordinates& coordinates,
                  std::optional<std::int64_t> batches, std::int64_t channels);

/// Copies each row of `features` to or from its cell of `dense`, which may have any strides.
void move_dense(const Stream& stream, const sparse::Coordinates& coordinates, const Tensor& dense,
                const Tensor& features, bool into_dense);

}  // namespace pumice::detail
