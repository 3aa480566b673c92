#pragma once

// Turns a field's values into those that a LAS record stores.

#include "io/codecs.hpp"
#include "io/las_layout.hpp"

namespace pumice::detail {

/// The values in the dimension's dtype, if it holds them all.
std::optional<Tensor> stored_values(const Tensor& values, const LasDimension& dimension);

struct StoredAxis {
  /// int32.
  Tensor values;
  LasDimension::Scaling scaling;
};

/// Takes finite values. Keeps the `given` scaling if it reaches them; else chooses the coarsest
/// power of ten from 0.001 down that keeps them, or the finest that reaches them.
StoredAxis stored_axis(const Field& axis, std::optional<LasDimension::Scaling> given,
                       Losses& losses);

/// Intensities or colours of 8 bits, or floats from 0 to 1, stretched over LAS's 16 bits.
std::optional<Tensor> stretched_values(const Tensor& values);

/// The cloud without the points whose position is not finite, which LAS cannot hold.
PointCloud finite_points(const PointCloud& cloud, Losses& losses);

}  // namespace pumice::detail
