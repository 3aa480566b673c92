#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <pumice/views.hpp>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

using sparse::Coordinates;
using sparse::OutputRule;

PUMICE_DEVICE_SUITE(Conv);

TEST_P(Conv, EveryLayerKindMatchesDenseConvolution) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int dims = seed % 4 + 1;
    const RandomGrid grid(random, dims, seed / 4 % 2 == 0);
    const Geometry& geometry = grid.geometry;
    const Coordinates inputs(tensor_of(grid.sites, dims, device()), grid.extent);
    const Layer layer(random, grid.sites, geometry.taps(), 3, 2);

    EXPECT_EQ(
        layer.run(submanifold_map(inputs, geometry.size, geometry.dilation)).to_vector<double>(),
        dense_conv(layer.input, layer.weights, geometry.centred(), grid.sites));

    std::set<Site> cells;
    for (Site site : grid.sites) {
      for (int a = 0; a < dims; ++a) {
        site[a + 1] = static_cast<int>(std::floor(1.0 * site[a + 1] / geometry.stride[a]));
      }
      cells.insert(site);
    }
    for (const OutputRule rule : {OutputRule::reached, OutputRule::cells}) {
      const auto outputs =
          rule == OutputRule::cells
              ? std::vector<Site>(cells.begin(), cells.end())
              : reached_sites(grid.sites, geometry, sites_in_box(grid.coarse_low, grid.coarse_high),
                              false);
      const auto down = strided_map(inputs, geometry.window(), rule);
      ASSERT_EQ(sites_of(down.outputs()), outputs);
      const Values expected = dense_conv(layer.input, layer.weights, geometry, outputs);
      EXPECT_EQ(layer.run(down).to_vector<double>(), expected);
      EXPECT_EQ(
          layer.run(map_between(inputs, down.outputs(), geometry.window())).to_vector<double>(),
          expected);
      const Layer up(random, outputs, geometry.taps(), 2, 3);
      EXPECT_EQ(up.run(down.inverse()).to_vector<double>(),
                dense_conv_transpose(up.input, up.weights, geometry, grid.sites));
    }

    const auto children =
        reached_sites(grid.sites, geometry, sites_in_box(grid.fine_low, grid.fine_high), true);
    const auto generative = transposed_map(inputs, geometry.window());
    ASSERT_EQ(sites_of(generative.outputs()), children);
    EXPECT_EQ(layer.run(generative).to_vector<double>(),
              dense_conv_transpose(layer.input, layer.weights, geometry, children));
  }
}

TEST_P(Conv, EveryKernelMatchesInEveryDtypeWithItsEpilogue) {
  const int cases[][3] = {{3, 1, 3},   {3, 3, 1},   {3, 5, 18},  {3, 18, 33},
                          {3, 33, 5},  {3, 32, 32}, {3, 96, 96}, {3, 136, 272},
                          {1, 64, 40}, {2, 64, 64}, {7, 4, 8},   {5, 64, 128}};
  std::mt19937 random(1);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 15, 15, 9}, 0.13);
  const Coordinates coordinates(tensor_of(sites, 3, device()));
  for (const auto& [size, in, out] : cases) {
    const Layer layer(random, sites, cube(size).taps(), in, out);
    const Values sums = dense_conv(layer.input, layer.weights, cube(size), sites);
    const Values bias = random_values(random, out);
    const Values residual = random_values(random, sums.size());
    Values scale(out);
    for (double& value : scale) value = random() % 2 == 0 ? 0.5 : -2;
    Values fused = sums;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      fused[i] = std::max(0.0, sums[i] * scale[i % out] + bias[i % out] + residual[i]);
    }
    const auto map = submanifold_map(coordinates, {size});
    for (const auto& [dtype, tf32] : arithmetics(device())) {
      const Tensor features = layer.features(dtype, device());
      const sparse::Filter filter = tensor_of(layer.weights, layer.filter_shape, dtype, device());
      const Values expected_sums = rounded(sums, dtype);
      const Values expected_fused = rounded(fused, dtype);
      for (const std::string& kernel : detail::conv_kernels(device(), dtype, tf32)) {
        SCOPED_TRACE(::testing::Message() << kernel << ' ' << dtype << ' ' << layer.filter_shape);
        sparse::ConvOptions options{.allow_tf32 = tf32, .kernel = kernel};
        const Tensor plain =
            size == 1 ? linear(features, filter, options) : conv(features, filter, map, options);
        EXPECT_EQ(relative_error(plain, expected_sums), 0);
        options.scale = tensor_of(scale, {out}, f32, device());
        options.bias = tensor_of(bias, {out}, dtype, device());
        options.residual = tensor_of(residual, plain.shape(), dtype, device());
        options.relu = true;
        EXPECT_EQ(relative_error(conv(features, filter, map, options), expected_fused), 0);
      }
    }
  }
}

TEST_P(Conv, EveryKernelCoversMoreTilesThanRunAtOnce) {
  if (!device_info(device()).is_gpu) GTEST_SKIP() << "only a GPU's blocks take tile after tile";
  std::mt19937 random(4);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 99, 99, 69}, 0.15);
  const auto map = submanifold_map(Coordinates(tensor_of(sites, 3, device())));
  const Layer layer(random, sites, 27, 72, 24);
  const Values sums = dense_conv(layer.input, layer.weights, cube(3), sites);
  for (const DType dtype : {f32, DType::float16}) {
    const Values expected = rounded(sums, dtype);
    const Tensor features = layer.features(dtype, device());
    const sparse::Filter filter = tensor_of(layer.weights, layer.filter_shape, dtype, device());
    for (const std::string& kernel : detail::conv_kernels(device(), dtype)) {
      EXPECT_EQ(relative_error(conv(features, filter, map, {.kernel = kernel}), expected), 0)
          << kernel;
    }
  }
}

TEST_P(Conv, ReadsAndWritesViewsWhateverTheyOverlap) {
  std::mt19937 random(2);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 11, 11, 11}, 0.5);
  const auto map = submanifold_map(Coordinates(tensor_of(sites, 3, device())));
  const Layer layer(random, sites, 27, 8, 8);
  const Tensor features = layer.features(f32, device());
  const Tensor weights =
      transpose(transpose(tensor_of(layer.weights, {27, 8, 8}, f32, device())).copy());
  Values expected = dense_conv(layer.input, layer.weights, cube(3), sites);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += layer.input.features[i];

  for (const auto& [in, out, step] :
       {std::tuple{0, 8, 1}, {1, 11, 1}, {0, 0, 1}, {4, 0, 1}, {0, 1, 2}}) {
    const Tensor wide = zeros({features.shape(0), 20}, f32, device());
    const Tensor source = slice(wide, 1, in, in + 8 * step, step);
    const Tensor target = slice(wide, 1, out, out + 8 * step, step);
    source.assign(features);
    conv(source, weights, map, {.residual = source, .out = target});
    EXPECT_EQ(relative_error(target, expected), 0) << in << ' ' << out;
    EXPECT_EQ(relative_error(select(wide, 1, 19), Values(sites.size())), 0);
  }
  const Tensor sum = features.copy();
  conv(features, weights, map, {.residual = sum, .out = sum});
  EXPECT_EQ(relative_error(sum, expected), 0);
}

TEST_P(Conv, SmallCasesHaveTheirExactValues) {
  const auto run = [&](const sparse::KernelMap& map, const Values& values, DType dtype = f32) {
    return conv(tensor_of(values, {std::ssize(values), 1}, dtype, device()),
                tensor_of(Values(map.taps(), 1), {map.taps(), 1, 1}, dtype, device()), map,
                {.relu = true})
        .to_vector<double>();
  };
  const Coordinates line(tensor_of({{0, 0}, {0, 1}, {0, 2}}, 1, device()));
  EXPECT_EQ(run(submanifold_map(line, {3}, {2}), {1, 10, 100}), (Values{101, 10, 101}));
  EXPECT_EQ(run(submanifold_map(line, {1}), {4097, 0, -1}), (Values{4097, 0, 0}));
  EXPECT_EQ(run(submanifold_map(line), {0x1p20, 0, 0}, DType::bfloat16),
            (Values{0x1p20, 0x1p20, 0}));
  const Values with_nan = run(submanifold_map(line), {NAN, 1, 1});
  EXPECT_TRUE(std::isnan(with_nan[0]) && std::isnan(with_nan[1]) && with_nan[2] == 2);

  const auto thirds =
      strided_map(Coordinates(tensor_of({{0, 5}}, 1, device()), {6}), {.stride = {3}});
  EXPECT_EQ(sites_of(thirds.outputs()), (std::vector<Site>{{0, 1}}));
  EXPECT_EQ(run(thirds, {100}), Values{100});
  const auto none =
      strided_map(Coordinates(tensor_of({{0, 6}}, 1, device()), {7}), {.stride = {3}});
  EXPECT_EQ(run(none, {1}), Values{});
  EXPECT_EQ(run(submanifold_map(none.outputs()), {}), Values{});
  EXPECT_EQ(run(none.inverse(), {}), Values{0});
}

TEST_P(Conv, GivesTheSameBitsOnAnyStreamAndThreadCount) {
  std::mt19937 random(3);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 39, 39, 9}, 0.3);
  Layer layer(random, sites, 27, 32, 48);
  for (double& value : layer.weights) value /= 3;
  const Tensor features = layer.features(f32, device());
  const sparse::Filter filter = tensor_of(layer.weights, layer.filter_shape, f32, device());
  const auto map = submanifold_map(Coordinates(tensor_of(sites, 3, device())));
  const Event uploaded = current_stream(device()).record();
  const Tensor first = conv(features, filter, map);

  const int threads = num_threads();
  std::vector<std::vector<float>> repeats;
  for (const int count : {1, 3, 7}) {
    set_num_threads(count);
    const StreamScope scope{Stream(device())};
    current_stream(device()).wait(uploaded);
    repeats.push_back(conv(features, filter, map).to_vector<float>());
  }
  set_num_threads(threads);
  EXPECT_LT(relative_error(first, dense_conv(layer.input, layer.weights, cube(3), sites)), 1e-6);
  for (const auto& repeat : repeats) EXPECT_TRUE(repeat == first.to_vector<float>());
}

TEST_P(Conv, NewFiltersOfAnySizeServeSeveralStreamsAtOnce) {
  if (!device_info(device()).is_gpu) GTEST_SKIP() << "only a GPU packs inside the convolution";
  std::mt19937 random(5);
  const auto sites = random_sites(random, {0, 0, 0, 0}, {0, 9, 9, 9}, 0.3);
  const auto map = submanifold_map(Coordinates(tensor_of(sites, 3, device())));
  const std::array streams{Stream(device()), Stream(device()), Stream(device())};
  // One vector for a few blocks, several for every thread, and too many for the kernel to pack.
  for (const auto& [in, out] : {std::pair{5, 7}, {136, 200}, {328, 264}}) {
    const Layer layer(random, sites, 27, in, out);
    const Values expected =
        rounded(dense_conv(layer.input, layer.weights, cube(3), sites), DType::float16);
    const Tensor features = layer.features(DType::float16, device());
    for (const DType kept : {DType::float16, f32}) {
      const Tensor weights = tensor_of(layer.weights, layer.filter_shape, kept, device());
      synchronize(device());
      std::vector<Tensor> results;
      std::vector<sparse::Filter> filters;
      for (int turn = 0; turn < 12; ++turn) {
        // Every other turn uses what another stream has just begun to pack.
        if (turn % 2 == 0) filters.emplace_back(weights, 1, DType::float16);
        const StreamScope scope(streams[turn % streams.size()]);
        results.push_back(conv(features, filters.back(), map));
      }
      for (const Stream& stream : streams) stream.synchronize();
      for (const Tensor& result : results) EXPECT_EQ(relative_error(result, expected), 0) << in;
    }
  }
}

TEST_P(Conv, NamesWhatDoesNotFit) {
  const auto map = submanifold_map(Coordinates(tensor_of({{0, 0}}, 1, device())));
  const auto attempt = [&](const Shape& features, const Shape& weights, DType dtype = f32,
                           const sparse::ConvOptions& options = {}) {
    return [=] {
      conv(zeros(features, dtype, device()), zeros(weights, f32, device()), map, options);
    };
  };
  EXPECT_TRUE(
      fails_with("float16 features and float32", attempt({1, 2}, {3, 2, 2}, DType::float16)));
  EXPECT_TRUE(fails_with("expected [rows, 2]", attempt({1, 5}, {3, 2, 2})));
  EXPECT_TRUE(fails_with("27 taps; expected 3", attempt({1, 2}, {27, 2, 2})));
  EXPECT_TRUE(fails_with("4 rows of features", attempt({4, 2}, {3, 2, 2})));
  EXPECT_TRUE(fails_with("bias has the shape [3]",
                         attempt({1, 2}, {3, 2, 2}, f32, {.bias = zeros({3}, f32, device())})));
  EXPECT_TRUE(fails_with("no kernel 'x'", attempt({1, 2}, {3, 2, 2}, f32, {.kernel = "x"})));
  if (device().is_host()) return;
  EXPECT_TRUE(fails_with("on " + device().name() + " and on cpu",
                         [&] { conv(zeros({1, 2}, f32, device()), zeros({3, 2, 2}), map); }));
}

}  // namespace
}  // namespace pumice::testing
