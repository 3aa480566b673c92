// The Python tests hold every rule to its formula. These hold the C++ defaults to sums done by
// hand.

#include <pumice/sparse/continuous_conv.hpp>

#include "support/dense_reference.hpp"
#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(ContinuousConv);

/// One output at the origin, and two inputs on the x axis, under a filter of three taps along it.
struct Line {
  explicit Line(Device device)
      : filters(tensor_of({1, 10, 100}, {1, 1, 3, 1, 1}, DType::float32, device)),
        features(tensor_of({2, 4}, {2, 1}, DType::float32, device)),
        gradient(tensor_of({2}, {1, 1}, DType::float32, device)),
        neighbors{.index = tensor_of({0, 1}, {2}, DType::int32, device),
                  .kernel_index = {},
                  .row_splits = tensor_of({0, 2}, {2}, DType::int64, device)},
        placement{
            .out_positions = zeros({1, 3}, DType::float32, device),
            .inp_positions = tensor_of({-0.25, 0, 0, 1, 0, 0}, {2, 3}, DType::float32, device),
            .extents = Tensor::from_vector(std::vector{3.0}, {1})} {}

  Tensor filters;
  Tensor features;
  Tensor gradient;
  sparse::Neighbors neighbors;
  sparse::FilterPlacement placement;
};

// The inputs' shares of the taps are (1/4, 3/4, 0) and (0, 0, 1).
TEST_P(ContinuousConv, InterpolatesAroundTheOutput) {
  const auto [w, x, g, neighbors, placement] = Line(device());
  EXPECT_LT(relative_error(continuous_conv(w, x, neighbors, placement), {415.5}), 1e-6);
  EXPECT_LT(
      relative_error(continuous_conv_backprop_filter(w, x, g, neighbors, placement), {1, 3, 8}),
      1e-6);
  EXPECT_LT(
      relative_error(continuous_conv_backprop_features(w, x, g, neighbors, placement), {15.5, 200}),
      1e-6);
}

// Mirrored, they are (0, 3/4, 1/4) and (1, 0, 0).
TEST_P(ContinuousConv, TransposesAroundEachInput) {
  const auto [w, x, g, neighbors, placement] = Line(device());
  EXPECT_LT(relative_error(continuous_conv_transpose(w, x, neighbors, placement), {69}), 1e-6);
  EXPECT_LT(relative_error(continuous_conv_transpose_backprop_filter(w, x, g, neighbors, placement),
                           {8, 3, 1}),
            1e-6);
  EXPECT_LT(
      relative_error(continuous_conv_transpose_backprop_features(w, x, g, neighbors, placement),
                     {65, 2}),
      1e-6);
}

TEST_P(ContinuousConv, NeedsExtents) {
  Line line(device());
  line.placement.extents = {};
  EXPECT_TRUE(fails_with("got extents of shape", [&] {
    continuous_conv(line.filters, line.features, line.neighbors, line.placement);
  }));
}

}  // namespace
}  // namespace pumice::testing
