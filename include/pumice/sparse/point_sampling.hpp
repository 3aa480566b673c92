#pragma once

#include <cstdint>
#include <vector>

#include <pumice/tensor.hpp>

// The sampling and interpolation of PointNet++ and PVCNN, in their layouts.
namespace pumice::sparse {

/// int32 [batches, samples], from float32 or float64 [batches, points, 3]. It starts with each
/// cloud's first point, and goes on with the one furthest from those so far, of which the first
/// wins a tie. Once every position is taken, the first repeats. Points that are not finite are
/// passed over. It does not wait.
PUMICE_API Tensor furthest_point_sampling(const Tensor& points, std::int64_t samples);
/// The same for clouds of different sizes, in [points, 3], with row splits on any device. `samples`
/// has one number, or one for each cloud. Gives each cloud's rows of `points` in turn.
PUMICE_API Tensor furthest_point_sampling(const Tensor& points, const Tensor& row_splits,
                                          const std::vector<std::int64_t>& samples);

/// [batches, channels, points]: weighted sums of floats [batches, channels, sources]. `indices` and
/// `weights` are [batches, points, 3]. Waits once, to check the indices.
PUMICE_API Tensor three_interpolate(const Tensor& values, const Tensor& indices,
                                    const Tensor& weights);
/// The gradient of the values, given that of the result.
PUMICE_API Tensor three_interpolate_grad(const Tensor& gradient, const Tensor& indices,
                                         const Tensor& weights, std::int64_t sources);

struct Devoxelized {
  /// [batches, channels, points]
  Tensor values;
  /// [batches, 8, points]: the int32 cells round each point, counted in row-major order, and their
  /// weights, which are float32 unless the grid is float64.
  Tensor indices;
  Tensor weights;
};

/// Interpolates a grid of floats [batches, channels, r, r, r] at `coordinates`
/// [batches, 3, points], which count cells, and are clamped to 0 to r - 1. It does not wait.
PUMICE_API Devoxelized trilinear_devoxelize(const Tensor& coordinates, const Tensor& grid);
/// The gradient of the grid, given that of the values. Waits once, to check the indices.
PUMICE_API Tensor trilinear_devoxelize_grad(const Tensor& gradient, const Tensor& indices,
                                            const Tensor& weights, std::int64_t resolution);

}  // namespace pumice::sparse
