#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

using Kind = detail::Activation::Kind;

PUMICE_DEVICE_SUITE(Activations);

constexpr Kind last_kind = Kind::exp;
constexpr float slope = 0.25F;
constexpr float low = -0.5F;
constexpr float high = 1.5F;

/// The textbook's formulas, mostly in other forms than the library's.
double textbook(Kind kind, double x) {
  if (std::isnan(x)) return x;
  const double logistic = (1 + std::tanh(x / 2)) / 2;
  const double soft = std::max(x, 0.0) + std::log(1 + std::exp(-std::abs(x)));
  const double ramp = std::clamp(x / 6 + 0.5, 0.0, 1.0);
  switch (kind) {
    case Kind::none: return x;
    case Kind::relu: return std::max(x, 0.0);
    case Kind::leaky_relu: return std::max(x, slope * x);
    case Kind::elu: return x > 0 ? x : slope * (std::exp(x) - 1);
    case Kind::clip: return std::clamp<double>(x, low, high);
    case Kind::gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Kind::gelu_tanh:
      return x / 2 *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * std::pow(x, 3))));
    case Kind::silu: return x * logistic;
    case Kind::mish: return x * std::tanh(soft);
    case Kind::softplus: return soft;
    case Kind::sigmoid: return logistic;
    case Kind::hard_sigmoid: return ramp;
    case Kind::hard_swish: return x * ramp;
    case Kind::tanh: return std::sinh(x) / std::cosh(x);
    case Kind::exp: return std::exp(x);
  }
  return NAN;
}

/// Allows one rounding to the result's dtype, and a few in the arithmetic before it.
::testing::AssertionResult matches(const Tensor& result, Kind kind, const Values& inputs) {
  const DType dtype = result.dtype();
  const double arithmetic = 8 * (dtype == DType::float64 ? 0x1p-52 : 0x1p-23);
  const double storage = dtype == DType::float16 ? 0x1p-11 : dtype == DType::bfloat16 ? 0x1p-8 : 0;
  const Values actual = result.to_vector<double>();
  if (actual.size() != inputs.size()) return ::testing::AssertionFailure() << "wrong size";
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double exact = textbook(kind, inputs[i]);
    const double allowed = storage * std::abs(exact) + arithmetic * std::max(1.0, std::abs(exact));
    const bool overflows = dtype == DType::float16 && exact >= 65520;
    if (std::isnan(exact) ? std::isnan(actual[i])
        : overflows       ? actual[i] == INFINITY
                          : std::abs(actual[i] - exact) <= allowed)
      continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << actual[i] << ", not " << exact << ", for " << inputs[i];
  }
  return ::testing::AssertionSuccess();
}

/// Runs `layer` in every dtype with every activation, and on every kernel unless it is depthwise.
/// `weights` are those of `layer` without the zeros between its groups.
void check_layer(Device device, std::mt19937& random, const Layer& layer, const Values& weights,
                 int groups) {
  const auto& sites = layer.input.sites;
  const auto map = submanifold_map(sparse::Coordinates(tensor_of(sites, 3, device)));
  const std::int64_t out = layer.filter_shape[2];
  Values inputs = dense_conv(layer.input, layer.weights, cube(3), sites);
  Values scale(out);
  for (double& value : scale) value = random() % 2 == 0 ? 0.5 : -1;
  // Two channels lie far out on the tails, and one value is a NaN.
  Values bias = random_values(random, out);
  bias[1] = 48;
  bias[2] = -48;
  Values residual = random_values(random, inputs.size());
  residual[3] = NAN;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = inputs[i] * scale[i % out] + bias[i % out] + residual[i];
  }

  for (const auto& [dtype, tf32] : arithmetics(device)) {
    const Tensor features = layer.features(dtype, device);
    const sparse::Filter filter(
        tensor_of(weights, {27, layer.input.channels / groups, out}, dtype, device), groups);
    sparse::ConvOptions options{
        .scale = tensor_of(scale, {out}, f32, device),
        .bias = tensor_of(bias, {out}, dtype, device),
        .residual = tensor_of(residual, {std::ssize(sites), out}, dtype, device),
        .allow_tf32 = tf32};
    for (const std::string& kernel :
         groups == 1 ? detail::conv_kernels(device, dtype, tf32) : std::vector<std::string>{""}) {
      options.kernel = kernel;
      for (int number = 0; number <= static_cast<int>(last_kind); ++number) {
        const auto kind = static_cast<Kind>(number);
        options.activation = {kind, slope, low, high};
        EXPECT_TRUE(matches(conv(features, filter, map, options), kind, inputs))
            << "activation " << number << ", kernel " << kernel << ' ' << dtype << ' '
            << layer.filter_shape;
      }
    }
  }
}

TEST_P(Activations, EveryKernelAppliesEachOne) {
  std::mt19937 random(1);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 13, 13, 9}, 0.15);
  // Whole vectors of columns, ragged ones, and more than a tile of them.
  for (const int out : {24, 13, 136}) {
    const Layer layer(random, sites, 27, 8, out);
    check_layer(device(), random, layer, layer.weights, 1);
  }
}

TEST_P(Activations, DepthwiseConvolutionAppliesEachOne) {
  std::mt19937 random(2);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 7, 7, 7}, 0.3);
  for (const int channels : {16, 13, 131}) {
    Layer layer(random, sites, 27, channels, channels);
    const Values diagonal = random_values(random, 27 * channels);
    std::ranges::fill(layer.weights, 0);
    for (int i = 0; i < 27 * channels; ++i)
      layer.weights[i * channels + i % channels] = diagonal[i];
    check_layer(device(), random, layer, diagonal, channels);
  }
}

TEST_P(Activations, ReluIsOneOfThem) {
  const Tensor features = tensor_of({-2, 3}, {2, 1}, f32, device());
  const sparse::Filter one = tensor_of({1}, {1, 1}, f32, device());
  EXPECT_EQ(linear(features, one, {.relu = true, .activation = {Kind::relu}}).to_vector<double>(),
            (Values{0, 3}));
  EXPECT_TRUE(fails_with("both relu and another activation", [&] {
    linear(features, one, {.relu = true, .activation = {Kind::gelu}});
  }));
}

}  // namespace
}  // namespace pumice::testing
