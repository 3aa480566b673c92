#include <algorithm>
#include <functional>
#include <numeric>

#include <pumice/memory.hpp>
#include <pumice/views.hpp>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

using sparse::Coordinates;
using sparse::Filter;
using sparse::KernelMap;

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// A layer whose `weights` are dense, with zeros between its groups, and a gradient for it.
struct TrainedLayer : Layer {
  TrainedLayer(std::mt19937& random, const KernelMap& linking, int in, int out, int group_count = 1)
      : Layer(random, sites_of(linking.inputs()), linking.taps(), in, out),
        map(linking),
        groups(group_count),
        slope{sites_of(map.outputs()), out, random_values(random, map.outputs().rows() * out)} {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!is_in_a_group(i)) weights[i] = 0;
    }
  }

  bool is_in_a_group(std::size_t i) const {
    const auto in = static_cast<std::size_t>(input.channels);
    const auto out = static_cast<std::size_t>(slope.channels);
    return i / out % in / (in / groups) == i % out / (out / groups);
  }
  /// In the order of [taps, in / groups, out].
  Values grouped(const Values& dense) const {
    const std::size_t in = input.channels;
    const std::size_t out = slope.channels;
    Values kept(dense.size() / groups);
    for (std::size_t i = 0; i < dense.size(); ++i) {
      if (!is_in_a_group(i)) continue;
      kept[(i / out / in * (in / groups) + i / out % (in / groups)) * out + i % out] = dense[i];
    }
    return kept;
  }
  Filter filter(DType dtype, DType kept) const {
    const Shape shape{map.taps(), input.channels / groups, slope.channels};
    return {tensor_of(grouped(weights), shape, kept, device()), groups, dtype};
  }
  Tensor gradient(DType dtype) const {
    return tensor_of(slope.features, {map.outputs().rows(), slope.channels}, dtype, device());
  }
  Device device() const { return map.inputs().device(); }

  void expect_dense_results(const Geometry& geometry, bool transposed, DType dtype = f32) const {
    const Filter kernel = filter(dtype, dtype);
    const Tensor x = features(dtype, device());
    const Values forward =
        (transposed ? dense_conv_transpose : dense_conv)(input, weights, geometry, slope.sites);
    const Gradients expected = dense_gradients(input, weights, geometry, slope, transposed);
    EXPECT_EQ(relative_error(conv(x, kernel, map), rounded(forward, dtype)), 0);
    EXPECT_EQ(relative_error(conv_feature_gradient(gradient(dtype), kernel, map),
                             rounded(expected.features, dtype)),
              0);
    Values with_residual = expected.features;
    std::ranges::transform(with_residual, input.features, with_residual.begin(), std::plus());
    EXPECT_EQ(relative_error(conv_feature_gradient(gradient(dtype), kernel, map, {.residual = x}),
                             rounded(with_residual, dtype)),
              0);
    EXPECT_EQ(relative_error(conv_filter_gradient(x, gradient(dtype), kernel, map),
                             rounded(grouped(expected.weights), dtype)),
              0);
  }

  /// The layer is linear in each argument, so a finite difference of any size is exact.
  void expect_finite_differences(std::mt19937& random) const {
    const Filter kernel = filter(f32, f32);
    const Tensor x = features(f32, device());
    const Values feature_step = random_values(random, x.size());
    const Values filter_step = random_values(random, kernel.weights().size());
    const auto loss = [&](const Tensor& rows, const Filter& with) {
      return dot(conv(rows, with, map).to_vector<double>(), slope.features);
    };
    EXPECT_EQ(
        loss(tensor_of(feature_step, x.shape(), f32, device()), kernel),
        dot(conv_feature_gradient(gradient(f32), kernel, map).to_vector<double>(), feature_step));
    EXPECT_EQ(
        loss(x, {tensor_of(filter_step, kernel.weights().shape(), f32, device()), groups}),
        dot(conv_filter_gradient(x, gradient(f32), kernel, map).to_vector<double>(), filter_step));
  }

  KernelMap map;
  int groups;
  Scatter slope;
};

PUMICE_DEVICE_SUITE(Gradient);

TEST_P(Gradient, EveryLayerKindAndGroupingMatchesDenseConvolution) {
  const int shapes[][3] = {{3, 2, 1}, {4, 6, 2}, {5, 5, 5}, {2, 4, 2}, {16, 16, 16}};
  const auto dtypes = arithmetics(device());
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int dims = seed % 4 + 1;
    const RandomGrid grid(random, dims, seed / 4 % 2 == 0);
    const Coordinates inputs(tensor_of(grid.sites, dims, device()), grid.extent);
    const auto check = [&](const KernelMap& map, const Geometry& geometry, bool transposed) {
      const int* shape = shapes[seed % 5];
      const TrainedLayer layer(random, map, shape[0], shape[1], shape[2]);
      layer.expect_dense_results(geometry, transposed, dtypes[seed / 5 % dtypes.size()].first);
      layer.expect_finite_differences(random);
    };
    check(submanifold_map(inputs, grid.geometry.size, grid.geometry.dilation),
          grid.geometry.centred(), false);
    const auto down =
        strided_map(inputs, grid.geometry.window(),
                    seed % 3 == 0 ? sparse::OutputRule::cells : sparse::OutputRule::reached);
    check(down, grid.geometry, false);
    check(down.inverse(), grid.geometry, true);
    check(transposed_map(inputs, grid.geometry.window()), grid.geometry, true);
  }
}

TEST_P(Gradient, EveryFilterKernelMatchesInEveryDtype) {
  const int cases[][3] = {{3, 1, 3},   {3, 3, 1},     {3, 5, 18},  {3, 18, 33}, {3, 33, 5},
                          {3, 96, 96}, {2, 136, 272}, {1, 64, 40}, {7, 4, 8}};
  std::mt19937 random(1);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 15, 15, 15}, 0.3);
  const Coordinates coordinates(tensor_of(sites, 3, device()));
  for (const auto& [size, in, out] : cases) {
    const TrainedLayer layer(random, submanifold_map(coordinates, {size}), in, out);
    const Gradients expected =
        dense_gradients(layer.input, layer.weights, cube(size), layer.slope, false);
    for (const auto& [dtype, tf32] : arithmetics(device())) {
      const Tensor x = layer.features(dtype, device());
      const Tensor g = layer.gradient(dtype);
      // As under autocast, the weights and their gradient stay in float32.
      const Filter filter = layer.filter(dtype, f32);
      const Tensor to_features = size == 1 ? linear_feature_gradient(g, filter)
                                           : conv_feature_gradient(g, filter, layer.map);
      EXPECT_EQ(relative_error(to_features, rounded(expected.features, dtype)), 0) << dtype;
      for (const std::string& kernel : detail::filter_gradient_kernels(device(), dtype, tf32)) {
        SCOPED_TRACE(::testing::Message() << kernel << ' ' << dtype << ' ' << layer.filter_shape);
        const sparse::GradientOptions options{.allow_tf32 = tf32, .kernel = kernel};
        EXPECT_EQ(relative_error(size == 1 ? linear_filter_gradient(x, g, filter, options)
                                           : conv_filter_gradient(x, g, filter, layer.map, options),
                                 expected.weights),
                  0);
      }
    }
  }
}

TEST_P(Gradient, IsExactWhereCoordinatesRepeat) {
  std::mt19937 random(2);
  auto sites = random_sites(random, {0, 0, 0}, {1, 9, 9}, 0.4);
  for (int i = 0; i < 40; ++i) sites.push_back(Site(sites[random() % sites.size()]));
  const Coordinates repeating(tensor_of(sites, 2, device()));
  const auto down = strided_map(repeating, {.stride = {2}});
  const auto between = map_between(down.outputs(), repeating, {});
  for (const KernelMap& map : {submanifold_map(repeating), submanifold_map(repeating).inverse(),
                               down, down.inverse(), between, between.inverse()}) {
    TrainedLayer(random, map, 3, 5).expect_finite_differences(random);
    TrainedLayer(random, map, 4, 4, 4).expect_finite_differences(random);
  }
}

TEST_P(Gradient, GroupsTakeTheEpilogue) {
  std::mt19937 random(3);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 7, 7, 7}, 0.3);
  const auto map = submanifold_map(Coordinates(tensor_of(sites, 3, device())));
  for (const int groups : {3, 12}) {
    const TrainedLayer layer(random, map, 12, 12, groups);
    const Values bias = random_values(random, 12);
    Values expected = dense_conv(layer.input, layer.weights, cube(3), sites);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expected[i] = std::max(0.0, (expected[i] + 1) * bias[i % 12] + layer.slope.features[i]);
    }
    const Tensor factors = tensor_of(bias, {12}, f32, device());
    const Tensor out = layer.gradient(f32);
    conv(layer.features(f32, device()), layer.filter(f32, f32), map,
         {.scale = factors, .bias = factors, .residual = out, .relu = true, .out = out});
    EXPECT_EQ(relative_error(out, expected), 0) << groups;
  }
}

TEST_P(Gradient, WritesAnyLayoutAndRepeatsOnAnyThreadCount) {
  std::mt19937 random(4);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 39, 39, 9}, 0.3);
  TrainedLayer layer(random, submanifold_map(Coordinates(tensor_of(sites, 3, device()))), 16, 24);
  for (double& value : layer.slope.features) value /= 3;
  const Tensor out = transpose(empty({24, 27, 16}, f32, device()), {1, 2, 0});
  const auto run = [&] {
    conv_filter_gradient(layer.features(f32, device()), layer.gradient(f32), layer.filter(f32, f32),
                         layer.map, {.out = out});
    return std::pair{out.to_vector<float>(),
                     sparse::bias_gradient(layer.gradient(f32)).to_vector<float>()};
  };
  const auto first = run();
  const int threads = num_threads();
  for (const int count : {1, 5}) {
    set_num_threads(count);
    EXPECT_TRUE(run() == first);
  }
  set_num_threads(threads);
  EXPECT_LT(
      relative_error(
          out, dense_gradients(layer.input, layer.weights, cube(3), layer.slope, false).weights),
      2e-6);
  Values bias(24);
  for (std::size_t i = 0; i < layer.slope.features.size(); ++i)
    bias[i % 24] += layer.slope.features[i];
  EXPECT_LT(relative_error(sparse::bias_gradient(layer.gradient(f32)), bias), 2e-6);
}

TEST_P(Gradient, NoRowsGiveZeros) {
  std::mt19937 random(5);
  const Coordinates none(tensor_of(std::vector<Site>{}, 3, device()), {5, 5, 5});
  const Coordinates dropped(tensor_of({{0, 4, 4, 4}}, 3, device()), {5, 5, 5});
  const Geometry halve{{2, 2, 2}, {2, 2, 2}, {0, 0, 0}, {1, 1, 1}};
  for (const int groups : {1, 2, 4}) {
    TrainedLayer(random, submanifold_map(none), 4, 4, groups).expect_dense_results(cube(3), false);
    TrainedLayer(random, transposed_map(none, halve.window()), 4, 4, groups)
        .expect_dense_results(halve, true);
    for (const Coordinates& inputs : {none, dropped}) {
      const auto down = strided_map(inputs, halve.window());
      ASSERT_EQ(down.outputs().rows(), 0);
      TrainedLayer(random, down, 4, 4, groups).expect_dense_results(halve, false);
      TrainedLayer(random, down.inverse(), 4, 4, groups).expect_dense_results(halve, true);
    }
  }
  EXPECT_EQ(sparse::bias_gradient(zeros({0, 2}, f32, device())).to_vector<double>(),
            (Values{0, 0}));
}

TEST_P(Gradient, NamesWhatDoesNotFit) {
  const auto map = submanifold_map(Coordinates(tensor_of({{0, 0}}, 1, device())));
  const auto blank = [&](const Shape& shape, DType dtype = f32) {
    return zeros(shape, dtype, device());
  };
  const Filter filter = blank({3, 2, 4});
  EXPECT_TRUE(
      fails_with("expected [rows, 4]", [&] { conv_feature_gradient(blank({1, 2}), filter, map); }));
  EXPECT_TRUE(fails_with("5 rows of gradient",
                         [&] { conv_filter_gradient(blank({1, 2}), blank({5, 4}), filter, map); }));
  EXPECT_TRUE(fails_with("float16 gradient and float32", [&] {
    conv_filter_gradient(blank({1, 2}), blank({1, 4}, DType::float16), filter, map);
  }));
  EXPECT_TRUE(
      fails_with("into 3 groups", [&] { conv(blank({1, 6}), {blank({3, 2, 4}), 3}, map); }));
}

TEST_P(Gradient, MemoryStaysFlatOverChangingClouds) {
  std::mt19937 random(6);
  const Filter filter = tensor_of(random_values(random, 9 * 16), {9, 4, 4}, f32, device());
  std::vector<Tensor> clouds;
  clouds.reserve(50);
  for (int i = 0; i < 50; ++i) {
    clouds.push_back(
        tensor_of(random_sites(random, {0, 0, 0}, {0, 19, 19}, 0.01 * i), 2, device()));
  }
  MemoryStats settled;
  for (int pass = 0; pass < 10000; ++pass) {
    if (pass == 500) settled = memory_stats(device());
    const Tensor& cloud = clouds[pass % 50];
    const Tensor indices = slice(cloud, 0, pass / 50 % 7, {});
    conv(zeros({indices.shape(0), 4}, f32, device()), filter,
         submanifold_map(Coordinates(indices)));
  }
  EXPECT_EQ(memory_stats(device()).in_use, settled.in_use);
  EXPECT_LE(memory_stats(device()).reserved, settled.reserved);
}

TEST_P(Gradient, LargePartialSumsAreCutToTheirBudget) {
  std::mt19937 random(7);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 5, 5, 5}, 0.2);
  const TrainedLayer layer(random, submanifold_map(Coordinates(tensor_of(sites, 3, device())), {7}),
                           520, 450);
  const Filter filter = layer.filter(f32, f32);
  const Tensor out =
      conv_filter_gradient(layer.features(f32, device()), layer.gradient(f32), filter, layer.map);
  EXPECT_EQ(
      relative_error(
          out, dense_gradients(layer.input, layer.weights, cube(7), layer.slope, false).weights),
      0);
}

/// Over 2^31 elements in each of the features, the outputs and their gradients.
TEST_P(Gradient, LargeTensorsAreRightAtBothEnds) {
  const bool is_gpu = device_info(device()).is_gpu;
  for (const auto& [rows, dtype] :
       {std::pair{1 << 22, f32}, {(1 << 24) + 256, is_gpu ? DType::float16 : f32}}) {
    release_cached_memory(device());
    std::vector<int> line(2 * static_cast<std::size_t>(rows));
    for (int row = 0; row < rows; ++row) line[2 * row + 1] = row;
    const auto map = submanifold_map(Coordinates(Tensor::from_vector(line, {rows, 2}, device())));
    const auto constant = [&](double value) {
      return tensor_of(Values{value}, {1}, dtype, device());
    };
    const Tensor x = zeros({rows, 128}, dtype, device());
    select(x, 0, 0).assign(constant(1));
    select(x, 0, -1).assign(constant(2));
    const Filter filter =
        broadcast_to(tensor_of({1, 2, 4}, {3, 1, 1}, dtype, device()), {3, 128, 128});
    const auto ends = [](const Tensor& matrix) {
      Values values;
      for (const int row : {0, 1, -2, -1})
        values.push_back(select(select(matrix, 0, row), 0, -1).item<double>());
      return values;
    };
    EXPECT_EQ(ends(conv(x, filter, map)), (Values{256, 128, 1024, 512}));
    EXPECT_EQ(ends(conv_feature_gradient(x, filter, map)), (Values{256, 512, 256, 512}));
    EXPECT_EQ(
        select(select(conv_filter_gradient(x, x, filter, map), 2, -1), 1, -1).to_vector<double>(),
        (Values{0, 5, 0}));
  }
  release_cached_memory(device());
}

}  // namespace
}  // namespace pumice::testing
