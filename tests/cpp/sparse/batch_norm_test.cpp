// The PyTorch tests hold the norm to PyTorch's own, but cannot reach every device.

#include <cmath>

#include <pumice/sparse/batch_norm.hpp>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(BatchNorm);

TEST_P(BatchNorm, MatchesSerialLoops) {
  constexpr std::int64_t rows = 9001;
  constexpr std::int64_t channels = 21;
  const detail::BatchNorm norm{.relu = true};
  std::mt19937 random(1);
  const Values x = random_values(random, rows * channels);
  const Values slope = random_values(random, rows * channels);
  Values y(x.size());
  Values of_x(x.size());
  for (std::int64_t c = 0; c < channels; ++c) {
    const auto mean_of = [&](const auto& term) {
      double sum = 0;
      for (std::int64_t i = c; i < rows * channels; i += channels) sum += term(i);
      return sum / rows;
    };
    const double mean = mean_of([&](std::int64_t i) { return x[i]; });
    const double deviation =
        std::sqrt(mean_of([&](std::int64_t i) { return std::pow(x[i] - mean, 2); }) + norm.epsilon);
    const auto standard = [&](std::int64_t i) { return (x[i] - mean) / deviation; };
    const auto passed = [&](std::int64_t i) { return standard(i) > 0 ? slope[i] : 0; };
    const double shift = mean_of(passed);
    const double tilt = mean_of([&](std::int64_t i) { return passed(i) * standard(i); });
    for (std::int64_t i = c; i < rows * channels; i += channels) {
      y[i] = std::max(standard(i), 0.0);
      of_x[i] = (passed(i) - shift - standard(i) * tilt) / deviation;
    }
  }

  const Shape shape{rows, channels};
  const Tensor features = tensor_of(x, shape, f32, device());
  const Tensor state = empty({detail::batch_norm_state_bytes(channels)}, DType::uint8, device());
  const Tensor out = empty(shape, f32, device());
  const Tensor gradient = empty(shape, f32, device());
  detail::batch_norm(features, {}, norm, out, state.data());
  detail::batch_norm_gradients(tensor_of(slope, shape, f32, device()), features, true, {},
                               state.data(), true, {.features = gradient});
  EXPECT_LT(relative_error(out, y), 1e-5);
  EXPECT_LT(relative_error(gradient, of_x), 1e-5);
  EXPECT_EQ(detail::repeat_batch_norm(features, state.data(), true).to_vector<float>(),
            out.to_vector<float>());
}

}  // namespace
}  // namespace pumice::testing
