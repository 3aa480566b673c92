#pragma once

// Seeded layers and grids for the sparse tests.

#include <utility>

#include "support/dense_reference.hpp"

namespace pumice::testing {

inline constexpr DType f32 = DType::float32;

/// Each dtype that `device` has, and whether to allow tf32.
inline std::vector<std::pair<DType, bool>> arithmetics(Device device) {
  std::vector<std::pair<DType, bool>> all{
      {f32, false}, {f32, true}, {DType::float16, false}, {DType::bfloat16, false}};
  if (device_info(device).has_float64) all.emplace_back(DType::float64, false);
  return all;
}

inline Geometry cube(int size) {
  const auto each = [](int value) { return std::vector<int>(3, value); };
  return {each(size), each(1), each((size - 1) / 2), each(1)};
}

/// A layer with random features and weights. Its exact sums fit float32, whatever their order.
struct Layer {
  Layer(std::mt19937& random, std::vector<Site> sites, int taps, int in, int out_channels)
      : input{std::move(sites), in, {}},
        filter_shape{taps, in, out_channels},
        weights(random_values(random, taps * in * out_channels)) {
    input.features = random_values(random, input.sites.size() * in);
  }

  Tensor features(DType dtype, Device device) const {
    return tensor_of(input.features, {std::ssize(input.sites), input.channels}, dtype, device);
  }
  Tensor run(const sparse::KernelMap& map, DType dtype = f32,
             const sparse::ConvOptions& options = {}) const {
    const Device device = map.inputs().device();
    return conv(features(dtype, device), tensor_of(weights, filter_shape, dtype, device), map,
                options);
  }

  Scatter input;
  Shape filter_shape;
  Values weights;
};

/// `exact`, rounded once to `dtype`.
inline Values rounded(const Values& exact, DType dtype) {
  return tensor_of(exact, {std::ssize(exact)}, dtype, {}).to_vector<double>();
}

/// Those of `candidates` where the dense convolution of the occupancy is not zero.
inline std::vector<Site> reached_sites(const std::vector<Site>& inputs, const Geometry& geometry,
                                       const std::vector<Site>& candidates, bool transposed) {
  const Scatter occupancy{inputs, 1, Values(inputs.size(), 1)};
  const Values counts = (transposed ? dense_conv_transpose : dense_conv)(
      occupancy, Values(geometry.taps(), 1), geometry, candidates);
  std::vector<Site> reached;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0) reached.push_back(candidates[i]);
  }
  return reached;
}

struct RandomGrid {
  RandomGrid(std::mt19937& random, int dims, bool bounded) {
    const auto draw = [&](int least, int most) {
      return least + static_cast<int>(random() % (most - least + 1));
    };
    const int most = dims == 4 ? 2 : dims == 3 ? 3 : 4;
    Site low{0};
    Site high{1};
    for (int a = 0; a < dims; ++a) {
      const int size = geometry.size.emplace_back(draw(1, most));
      const int stride = geometry.stride.emplace_back(draw(1, most));
      const int padding = geometry.padding.emplace_back(draw(0, 1));
      const int span = (size - 1) * geometry.dilation.emplace_back(draw(1, 2));
      const int cells = span + draw(3, 5);
      low.push_back(bounded ? 0 : draw(-6, 0));
      high.push_back(low.back() + cells - 1);
      if (bounded) extent.push_back(cells);
      coarse_low.push_back(bounded ? 0 : (low.back() - span) / stride - 1);
      coarse_high.push_back(bounded ? (cells + 2 * padding - span - 1) / stride
                                    : (high.back() + padding) / stride);
      fine_low.push_back(bounded ? 0 : low.back() * stride - padding);
      fine_high.push_back(high.back() * stride + span - (bounded ? 2 : 1) * padding);
    }
    sites = random_sites(random, low, high, 0.15);
  }

  Geometry geometry;
  std::vector<int> extent;
  std::vector<Site> sites;
  Site coarse_low{0}, coarse_high{1}, fine_low{0}, fine_high{1};
};

}  // namespace pumice::testing
