#include <algorithm>
#include <cmath>
#include <map>

#include <pumice/views.hpp>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

using sparse::Coordinates;
using sparse::Pooling;

constexpr Pooling poolings[] = {Pooling::max, Pooling::average, Pooling::sum};

/// For each output, its input rows in the order that settles ties.
using Members = std::vector<std::vector<std::size_t>>;

/// Finds each window's rows by convolving their numbers with one tap at a time.
Members window_members(const std::vector<Site>& inputs, const Geometry& geometry,
                       const std::vector<Site>& outputs) {
  Scatter numbers{inputs, 1, {}};
  for (std::size_t row = 1; row <= inputs.size(); ++row)
    numbers.features.push_back(static_cast<double>(row));
  const std::size_t taps = geometry.taps();
  Values identity(taps * taps);
  for (std::size_t tap = 0; tap < taps; ++tap) identity[tap * taps + tap] = 1;
  const Values found = dense_conv(numbers, identity, geometry, outputs);
  Members members(outputs.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] > 0) members[i / taps].push_back(static_cast<std::size_t>(found[i]) - 1);
  }
  return members;
}

/// Random features and gradients, with what pooling them must give.
struct PoolCase {
  PoolCase(std::mt19937& random, const Members& members, std::int64_t rows, int channels,
           Pooling pooling, DType dtype, Device device)
      : tolerance(itemsize(dtype) == 2 ? 5e-3 : 1e-6) {
    const Values x = random_values(random, rows * channels);
    const Values g = random_values(random, members.size() * channels);
    features = tensor_of(x, {rows, channels}, dtype, device);
    gradient = tensor_of(g, {std::ssize(members), channels}, dtype, device);
    forward.resize(g.size());
    backward.resize(x.size());
    for (std::size_t i = 0; i < g.size(); ++i) {
      auto taking_part = members[i / channels];
      const auto at = [&](std::size_t row) { return row * channels + i % channels; };
      if (pooling == Pooling::max && !taking_part.empty()) {
        taking_part = {
            *std::ranges::max_element(taking_part, {}, [&](auto row) { return x[at(row)]; })};
      }
      const double share =
          pooling == Pooling::average ? 1.0 / static_cast<double>(taking_part.size()) : 1;
      for (const std::size_t row : taking_part) {
        forward[i] += share * x[at(row)];
        backward[at(row)] += share * g[i];
      }
    }
  }

  Tensor features, gradient;
  Values forward, backward;
  double tolerance;
};

PUMICE_DEVICE_SUITE(Pool);

TEST_P(Pool, WindowsMatchTheReference) {
  const auto dtypes = arithmetics(device());
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const int dims = seed % 4 + 1;
    const RandomGrid grid(random, dims, seed / 4 % 2 == 0);
    const auto map = strided_map(
        Coordinates(tensor_of(grid.sites, dims, device()), grid.extent), grid.geometry.window(),
        seed % 3 == 0 ? sparse::OutputRule::cells : sparse::OutputRule::reached);
    const Members members = window_members(grid.sites, grid.geometry, sites_of(map.outputs()));
    for (const Pooling pooling : poolings) {
      const PoolCase given(random, members, map.inputs().rows(), seed < 10 ? 5 : 136, pooling,
                           dtypes[seed % dtypes.size()].first, device());
      EXPECT_LT(relative_error(pool(given.features, map, pooling), given.forward), given.tolerance);
      EXPECT_LT(relative_error(pool_gradient(given.features, given.gradient, map, pooling),
                               given.backward),
                given.tolerance);
    }
  }
}

TEST_P(Pool, BatchesMatchTheReference) {
  std::mt19937 random(1);
  auto sites = random_sites(random, {0, 0, 0}, {3, 19, 19}, 0.5);
  std::erase_if(sites, [](const Site& site) {
    return site[0] == 1 || (site[0] == 2 && site[1] + site[2] > 2);
  });
  for (const auto& given_sites : {sites, std::vector<Site>{}}) {
    const Coordinates coordinates(tensor_of(given_sites, 2, device()));
    Members members(5);
    for (std::size_t row = 0; row < given_sites.size(); ++row)
      members[sites[row][0]].push_back(row);
    for (const auto& [dtype, tf32] : arithmetics(device())) {
      for (const Pooling pooling : poolings) {
        const PoolCase given(random, members, coordinates.rows(), 18, pooling, dtype, device());
        EXPECT_LT(
            relative_error(global_pool(given.features, coordinates, pooling, 5), given.forward),
            given.tolerance);
        EXPECT_LT(relative_error(
                      global_pool_gradient(given.features, given.gradient, coordinates, pooling),
                      given.backward),
                  given.tolerance);
        EXPECT_EQ(global_pool(given.features, coordinates, pooling).shape(0),
                  given_sites.empty() ? 0 : 4);
      }
    }
  }
}

TEST_P(Pool, MaximaKeepNegativesAndNaN) {
  const Coordinates line(tensor_of({{0, 0}, {1, 0}, {1, 1}, {2, 0}, {2, 1}}, 1, device()));
  const Tensor x = tensor_of({-1, NAN, 5, 5, NAN}, {5, 1}, f32, device());
  const Tensor g = tensor_of({1, 2, 3}, {3, 1}, f32, device());
  const auto map = strided_map(line, {.size = {2}, .stride = {2}});
  for (const Tensor& result : {pool(x, map, Pooling::max), global_pool(x, line, Pooling::max)}) {
    const Values values = result.to_vector<double>();
    EXPECT_TRUE(values[0] == -1 && std::isnan(values[1]) && std::isnan(values[2]));
  }
  EXPECT_EQ(pool_gradient(x, g, map, Pooling::max).to_vector<double>(), (Values{1, 2, 0, 0, 3}));
  EXPECT_EQ(global_pool_gradient(x, g, line, Pooling::max).to_vector<double>(),
            (Values{1, 2, 0, 0, 3}));
  EXPECT_TRUE(fails_with("need 3", [&] { global_pool(x, line, Pooling::max, 2); }));
  EXPECT_TRUE(fails_with("3 rows of features", [&] { pool(g, map, Pooling::max); }));

  const auto none = submanifold_map(Coordinates(tensor_of(std::vector<Site>{}, 1, device())));
  const Tensor nothing = slice(x, 0, 0, 0);
  for (const Pooling pooling : poolings) {
    EXPECT_EQ(pool_gradient(nothing, pool(nothing, none, pooling), none, pooling).shape(),
              (Shape{0, 1}));
  }
}

PUMICE_DEVICE_SUITE(Rearrange);

TEST_P(Rearrange, PruningKeepsOrderAndRoutesTheGradient) {
  const Coordinates line(tensor_of({{0, 7}, {0, 3}, {0, 7}, {1, 1}}, 1, device()), {8});
  const Tensor x = tensor_of({1, 2, 3, 4}, {4, 1}, f32, device());
  const auto pruned = prune(x, line, tensor_of({0, 1, 1, 1}, {4}, DType::bool_, device()));
  EXPECT_EQ(sites_of(pruned.map.outputs()), (std::vector<Site>{{0, 3}, {0, 7}, {1, 1}}));
  EXPECT_EQ(pruned.map.outputs().extent(), line.extent());
  EXPECT_EQ(pruned.features.to_vector<double>(), (Values{2, 3, 4}));
  EXPECT_EQ(moved_gradient(pruned.features, pruned.map).to_vector<double>(), (Values{0, 2, 3, 4}));

  const auto none = prune(x, line, zeros({4}, DType::bool_, device()));
  EXPECT_EQ(moved_gradient(none.features, none.map).to_vector<double>(), Values(4));
  EXPECT_EQ(
      prune(none.features, none.map.outputs(), zeros({0}, DType::bool_, device())).features.shape(),
      (Shape{0, 1}));
  EXPECT_TRUE(fails_with("keep has the shape [3]",
                         [&] { prune(x, line, zeros({3}, DType::bool_, device())); }));
}

TEST_P(Rearrange, AddingCoversTheUnion) {
  std::mt19937 random(2);
  for (const double density : {0.3, 0.0}) {
    const auto a = random_sites(random, {0, -9, -4}, {1, 2, 4}, density);
    const auto b = random_sites(random, {0, -2, -4}, {2, 9, 7}, 0.3);
    const Values first = random_values(random, a.size());
    const Values second = random_values(random, b.size());
    std::map<Site, double> expected;
    for (std::size_t row = 0; row < a.size(); ++row) expected[a[row]] += first[row];
    for (std::size_t row = 0; row < b.size(); ++row) expected[b[row]] += second[row];
    const auto expected_at = [&](const std::vector<Site>& sites) {
      Values values;
      for (const Site& site : sites) values.push_back(expected.at(site));
      return values;
    };

    const auto sum = add(tensor_of(first, {std::ssize(a), 1}, f32, device()),
                         Coordinates(tensor_of(a, 2, device())),
                         tensor_of(second, {std::ssize(b), 1}, f32, device()),
                         Coordinates(tensor_of(b, 2, device())));
    const auto sites = sites_of(sum.from_first.outputs());
    EXPECT_TRUE(sites.size() == expected.size() && std::ranges::is_sorted(sites));
    EXPECT_EQ(sum.features.to_vector<double>(), expected_at(sites));
    EXPECT_EQ(moved_gradient(sum.features, sum.from_first).to_vector<double>(), expected_at(a));
    EXPECT_EQ(moved_gradient(sum.features, sum.from_second).to_vector<double>(), expected_at(b));
  }
  const Tensor one = zeros({1, 1}, f32, device());
  const Tensor cell = tensor_of({{0, 0}}, 1, device());
  EXPECT_TRUE(
      fails_with("must match", [&] { add(one, Coordinates(cell, {2}), one, Coordinates(cell)); }));
}

TEST_P(Rearrange, DenseGridsRoundTrip) {
  const Coordinates cells(tensor_of({{1, 0, 2}, {0, 1, 0}, {1, 0, 2}}, 2, device()), {2, 3});
  for (const auto& [dtype, tf32] : arithmetics(device())) {
    const Tensor dense = to_dense(tensor_of({1, 2, 0, 4, 5, 6}, {3, 2}, dtype, device()), cells, 3);
    Values expected(36);
    expected[16] = 1, expected[17] = 2, expected[7] = 4;
    EXPECT_EQ(dense.shape(), (Shape{3, 2, 3, 2}));
    EXPECT_EQ(dense.to_vector<double>(), expected);
    const Tensor channels_first = transpose(transpose(dense, {0, 3, 1, 2}).copy(), {0, 2, 3, 1});
    EXPECT_EQ(to_dense_gradient(channels_first, cells).to_vector<double>(),
              (Values{1, 2, 0, 4, 0, 0}));
    const auto back = sparse::from_dense(channels_first);
    EXPECT_EQ(sites_of(back.coordinates), (std::vector<Site>{{0, 1, 0}, {1, 0, 2}}));
    EXPECT_EQ(back.features.to_vector<double>(), (Values{0, 4, 1, 2}));
    EXPECT_EQ(back.coordinates.extent(), cells.extent());
  }
  const auto none = sparse::from_dense(zeros({2, 4, 3}, f32, device()));
  EXPECT_EQ(to_dense(none.features, none.coordinates, 2).to_vector<double>(), Values(24));
  EXPECT_TRUE(fails_with(
      "unbounded", [&] { to_dense(zeros({3, 1}, f32, device()), Coordinates(cells.indices())); }));
}

PUMICE_DEVICE_SUITE(Columns);

TEST_P(Columns, FollowTheirEventsOnACallersStreamAndRaiseAtTheirOwn) {
  const auto integers = [&](const Values& values) {
    return tensor_of(values, {std::ssize(values)}, DType::int32, device());
  };
  const Stream owner(device());
  const Stream adopted = Stream::adopt(device(), owner.native());
  const Tensor columns = empty({2, 4}, f32, device());
  sparse::Neighbors list{integers({0, 1, 1}), integers({1, 1, 0}), integers({0, 2, 3})};
  const Tensor x = empty({2, 2}, f32, device());
  const Tensor values = tensor_of({1, 2, 10, 20}, {2, 2}, f32, device());
  for (int delay = 0; delay < 20; ++delay) zeros({1 << 22}, f32, device());
  x.assign(values);
  Event made[] = {current_stream(device()).record()};
  fill_column(columns, x, list, 2, 0, 2, {.normalize = true}, adopted, made).synchronize();
  EXPECT_EQ(columns.to_vector<double>(), (Values{0, 0, 5.5, 11, 10, 20, 0, 0}));

  list.index = integers({0, 2, 1});
  made[0] = current_stream(device()).record();
  const Event filled = fill_column_transpose(columns, x, list, 2, 0, 2, {}, adopted, made);
  current_stream(device()).wait(filled);
  EXPECT_EQ(columns.to_vector<double>(), (Values{0, 0, 1, 2, 10, 20, 0, 0}));
  EXPECT_TRUE(fails_with("index of edge 1 ", [&] { filled.synchronize(); }));
  EXPECT_NO_THROW(adopted.synchronize());
}

}  // namespace
}  // namespace pumice::testing
