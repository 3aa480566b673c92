#pragma once

// Convolution on dense float64 grids, in serial loops. It shares no code with the library.

#include <random>
#include <vector>

#include <pumice/sparse.hpp>

namespace pumice::testing {

/// A batch, then coordinates.
using Site = std::vector<int>;
using Values = std::vector<double>;

/// Rows of features at sites.
struct Scatter {
  std::vector<Site> sites;
  int channels;
  Values features;
};

/// One value for each axis in every list.
struct Geometry {
  std::vector<int> size, stride, padding, dilation;

  int taps() const;
  /// The same taps round each input, as a submanifold layer has them.
  Geometry centred() const;
  sparse::Window window() const { return {size, stride, padding, dilation}; }
};

/// Every site from `low` to `high`, both included, in sorted order.
std::vector<Site> sites_in_box(const Site& low, const Site& high);

/// The dense convolution of `input`, read at `outputs`. `weights` is [taps, in, out].
Values dense_conv(const Scatter& input, const Values& weights, const Geometry& geometry,
                  const std::vector<Site>& outputs);
Values dense_conv_transpose(const Scatter& input, const Values& weights, const Geometry& geometry,
                            const std::vector<Site>& outputs);

struct Gradients {
  Values features;
  Values weights;
};

/// Of the dot product of either convolution with `gradient`, which holds the outputs' sites.
Gradients dense_gradients(const Scatter& input, const Values& weights, const Geometry& geometry,
                          const Scatter& gradient, bool transposed);

/// Distinct sites in random order: each one of the box with this probability.
std::vector<Site> random_sites(std::mt19937& random, const Site& low, const Site& high,
                               double probability);
/// Multiples of 1/32 from -1 to 1, which every float dtype holds exactly.
Values random_values(std::mt19937& random, std::size_t count);

Tensor tensor_of(const Values& values, const Shape& shape, DType dtype, Device device);
Tensor tensor_of(const std::vector<Site>& sites, int dims, Device device);
std::vector<Site> sites_of(const sparse::Coordinates& coordinates);

/// The norm of the difference over the norm of `expected`; infinite if the sizes differ.
double relative_error(const Tensor& actual, const Values& expected);

}  // namespace pumice::testing
