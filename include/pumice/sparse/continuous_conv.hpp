#pragma once

#include <cstdint>

#include <pumice/sparse/neighbors.hpp>

// Convolution between points at any positions, with the formulas of Open3D-ML's ops. An edge reads
// the filter at the place that its two points give it, so a list's `kernel_index` is not read.
// Features are floats [inputs, in], and `filters` is [z, y, x, in, out] in the same dtype.
namespace pumice::sparse {

/// How the filter's cube is laid over the space around a point.
enum class CoordinateMapping : std::uint8_t {
  ball_to_cube_radial,             ///< Stretches a ball into the cube along each ray.
  ball_to_cube_volume_preserving,  ///< Gives each cell of the cube an equal part of a ball.
  identity,
};

enum class Interpolation : std::uint8_t {
  linear,            ///< Between eight taps. Past the outer ones, the filter keeps their values.
  linear_border,     ///< The same, but the filter falls to zero one step past the outer taps.
  nearest_neighbor,  ///< The nearest tap, and the higher one of two that are as near.
};

/// Where each edge meets the filter. The filter is centred on the output, or on the input in a
/// transposed convolution.
struct FilterPlacement {
  /// Floats [points, 3], as x, y, z. If either is float64, so is their difference.
  Tensor out_positions;
  Tensor inp_positions;
  /// The side of the filter's box, or the diameter of its ball: positive numbers, for each centre
  /// or for all, and for each axis or for all. The shape is [], [1 or 3], or [1 or centres, 1 or
  /// 3]. It may be on the CPU, whatever the device of the rest.
  Tensor extents;
  /// [3], or empty for zeros: shifts each place, in taps. It may be on the CPU too.
  Tensor offset{};
  CoordinateMapping mapping = CoordinateMapping::ball_to_cube_radial;
  Interpolation interpolation = Interpolation::linear;
  /// Puts the outer taps on the boundary, and not half a step inside it. `offset` then has no
  /// effect.
  bool align_corners = false;
};

struct ContinuousOptions {
  /// Bounds the gathered features, in units of 2^20 bytes. One unit, and one output's features, are
  /// always allowed. It sets the order of some sums, and so may change a result's last bits.
  std::int64_t max_temp_mem_mb = 64;
  bool allow_tf32 = false;
};

// Each of these checks the list and its places, for which it waits once. `gradient` is that of the
// result. 16-bit floats are computed in float32.
PUMICE_API Tensor continuous_conv(const Tensor& filters, const Tensor& features,
                                  const Neighbors& neighbors, const FilterPlacement& placement,
                                  const Gathering& weighting = {},
                                  const ContinuousOptions& options = {});
PUMICE_API Tensor continuous_conv_backprop_filter(const Tensor& filters, const Tensor& features,
                                                  const Tensor& gradient,
                                                  const Neighbors& neighbors,
                                                  const FilterPlacement& placement,
                                                  const Gathering& weighting = {},
                                                  const ContinuousOptions& options = {});
PUMICE_API Tensor continuous_conv_backprop_features(const Tensor& filters, const Tensor& features,
                                                    const Tensor& gradient,
                                                    const Neighbors& neighbors,
                                                    const FilterPlacement& placement,
                                                    const Gathering& weighting = {},
                                                    const ContinuousOptions& options = {});
PUMICE_API Tensor continuous_conv_transpose(const Tensor& filters, const Tensor& features,
                                            const Neighbors& neighbors,
                                            const FilterPlacement& placement,
                                            const Scattering& weighting = {},
                                            const ContinuousOptions& options = {});
PUMICE_API Tensor continuous_conv_transpose_backprop_filter(
    const Tensor& filters, const Tensor& features, const Tensor& gradient,
    const Neighbors& neighbors, const FilterPlacement& placement, const Scattering& weighting = {},
    const ContinuousOptions& options = {});
PUMICE_API Tensor continuous_conv_transpose_backprop_features(
    const Tensor& filters, const Tensor& features, const Tensor& gradient,
    const Neighbors& neighbors, const FilterPlacement& placement, const Scattering& weighting = {},
    const ContinuousOptions& options = {});

}  // namespace pumice::sparse
