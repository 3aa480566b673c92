#include <algorithm>
#include <climits>
#include <cmath>
#include <map>

#include <pumice/views.hpp>

#include "support/dense_reference.hpp"
#include "support/devices.hpp"

namespace pumice::testing {
namespace {

using sparse::Coordinates;
using Ints = std::vector<int>;

Coordinates coordinates_of(const std::vector<Site>& sites, Device device, Ints extent = {}) {
  return Coordinates(tensor_of(sites, static_cast<int>(sites.at(0).size()) - 1, device),
                     std::move(extent));
}

PUMICE_DEVICE_SUITE(Voxelize);

TEST_P(Voxelize, MatchesAnOrderedMapAtSurveyCoordinates) {
  constexpr int points = 30000;
  constexpr double size = 0.05;
  const double origin[] = {4500000.123, -3.0, -0.4};
  std::mt19937 random(1);
  std::uniform_real_distribution<double> spread(0, 1);
  Values positions;
  Ints batch;
  const Values features = random_values(random, points);
  std::map<Site, Ints> members;
  for (int point = 0; point < points; ++point) {
    Site site{batch.emplace_back(static_cast<int>(random() % 2))};
    for (const double start : origin) {
      site.push_back(
          static_cast<int>(std::floor(positions.emplace_back(start + spread(random)) / size)));
    }
    members[site].push_back(point);
  }
  std::vector<Site> sites;
  Ints point_rows(points);
  Values means;
  for (const auto& [site, inside] : members) {
    Values mean(4);
    for (const int point : inside) {
      point_rows[point] = static_cast<int>(sites.size());
      for (int a = 0; a < 3; ++a) mean[a] += positions[point * 3 + a] / size - site[a + 1] - 0.5;
      mean[3] += features[point];
    }
    for (const double sum : mean) means.push_back(sum / static_cast<double>(inside.size()));
    sites.push_back(site);
  }

  const auto voxels = sparse::voxelize(
      tensor_of(positions, {points, 3}, DType::float64, device()),
      tensor_of(features, {points, 1}, DType::float32, device()), size,
      {.batch = Tensor::from_vector(batch, {points}, device()), .prepend_offsets = true});
  EXPECT_EQ(sites_of(voxels.coordinates), sites);
  EXPECT_EQ(voxels.point_rows.to_vector<int>(), point_rows);
  EXPECT_LT(relative_error(voxels.features, means), 1e-7);
}

TEST_P(Voxelize, AveragesManyChannelsOfCrowdedVoxelsAmongMissingPoints) {
  constexpr int points = 20000;
  constexpr int channels = 6;
  constexpr int cells = 5;
  std::mt19937 random(3);
  const Values features = random_values(random, std::int64_t{points} * channels);
  Values positions;
  Ints point_rows;
  Values means(std::size_t{cells} * channels);
  for (int point = 0; point < points; ++point) {
    // Every other point is missing, and the rest take the cells in turn.
    const int cell = point_rows.emplace_back(point % 2 == 0 ? point / 2 % cells : -1);
    positions.insert(positions.end(), {-0.5, cell - 2.0, cell < 0 ? NAN : 7.5});
    for (int c = 0; cell >= 0 && c < channels; ++c) {
      means[cell * channels + c] += features[point * channels + c] * 2 * cells / points;
    }
  }
  const auto voxels =
      sparse::voxelize(tensor_of(positions, {points, 3}, DType::float32, device()),
                       tensor_of(features, {points, channels}, DType::float32, device()), 1);
  EXPECT_EQ(sites_of(voxels.coordinates).front(), (Site{0, -1, -2, 7}));
  EXPECT_EQ(voxels.point_rows.to_vector<int>(), point_rows);
  EXPECT_LT(relative_error(voxels.features, means), 1e-6);
}

TEST_P(Voxelize, PointsThatAreNotFiniteKeepTheirRowsAndGetNothing) {
  const Tensor cloud = tensor_of({NAN, 0, 7, -0.5, 1, 2, 0, HUGE_VAL, 7, -0.25, 1.5, 4}, {4, 3},
                                 DType::float32, device());
  const auto voxels = sparse::voxelize(slice(cloud, 1, 0, 2), slice(cloud, 1, 2, 3), 1);
  EXPECT_EQ(sites_of(voxels.coordinates), (std::vector<Site>{{0, -1, 1}}));
  EXPECT_EQ(voxels.point_rows.to_vector<int>(), (Ints{-1, 0, -1, 0}));
  const auto spread = sparse::devoxelize(voxels.features, voxels.point_rows).to_vector<float>();
  EXPECT_TRUE(std::isnan(spread[0]) && std::isnan(spread[2]));
  EXPECT_EQ(spread[1], 3);
  const Tensor labels = Tensor::from_vector(Ints{5}, {1}, device());
  EXPECT_EQ(sparse::devoxelize(labels, voxels.point_rows).to_vector<int>(), (Ints{-1, 5, -1, 5}));
}

TEST_P(Voxelize, NoFinitePointGivesNoVoxel) {
  for (const int points : {0, 2}) {
    const Tensor cloud = tensor_of(Values(points * 3, NAN), {points, 3}, DType::float32, device());
    const auto voxels = sparse::voxelize(cloud, cloud, 0.1);
    EXPECT_EQ(voxels.features.shape(), (Shape{0, 3}));
    EXPECT_EQ(sparse::devoxelize(voxels.features, voxels.point_rows).shape(), (Shape{points, 3}));
  }
}

TEST_P(Voxelize, FarOutliersNeedSeveralSortKeys) {
  const Tensor cloud = tensor_of({2e9, -2e9, 2e9, -2e9, 2e9, 5, 2e9, -2e9, -2e9, -2e9, 2e9, 5},
                                 {4, 3}, DType::float64, device());
  const auto voxels = sparse::voxelize(cloud, slice(cloud, 1, 0, 0), 1);
  EXPECT_EQ(voxels.point_rows.to_vector<int>(), (Ints{2, 0, 1, 0}));
}

TEST_P(Voxelize, RefusesBadInput) {
  const Tensor cloud = tensor_of({0, 1e12}, {2, 1}, DType::float32, device());
  EXPECT_TRUE(fails_with("point 1 at (1e+12) is out of range",
                         [&] { sparse::voxelize(cloud, cloud, 0.05); }));
  EXPECT_TRUE(fails_with("positive", [&] { sparse::voxelize(cloud, cloud, 0); }));
  EXPECT_TRUE(fails_with("[2, channels]", [&] { sparse::voxelize(cloud, transpose(cloud), 1); }));
  const Tensor batch = Tensor::from_vector(Ints{-1, 0}, {2}, device());
  EXPECT_TRUE(
      fails_with("batch -1", [&] { sparse::voxelize(cloud, cloud, 1e9, {.batch = batch}); }));
}

PUMICE_DEVICE_SUITE(Lookup);

TEST_P(Lookup, FindsTheFirstRowOfEachCoordinate) {
  std::mt19937 random(2);
  const auto draw = [&] {
    const auto value = [&] { return (static_cast<int>(random() % 40) - 20) * (1 << 26); };
    return Site{static_cast<int>(random() % 2), value(), value(), value()};
  };
  std::vector<Site> sites(50000);
  std::vector<Site> queries(50000);
  std::ranges::generate(sites, draw);
  std::ranges::generate(queries, draw);
  std::map<Site, int> first;
  for (int row = 0; row < std::ssize(sites); ++row) first.emplace(sites[row], row);
  Ints expected;
  for (const Site& query : queries) expected.push_back(first.contains(query) ? first[query] : -1);
  EXPECT_EQ(coordinates_of(sites, device()).find(tensor_of(queries, 3, device())).to_vector<int>(),
            expected);
}

TEST_P(Lookup, RefusesCoordinatesOutOfRange) {
  EXPECT_TRUE(fails_with("-1 on axis 0 is outside",
                         [&] { coordinates_of({{0, -1, 0, 0}}, device(), {4, 4, 4}); }));
  EXPECT_TRUE(fails_with("row 0 is [-1, 3]", [&] { coordinates_of({{-1, 3}}, device()); }));
  const Tensor wide =
      Tensor::from_vector(std::vector<std::int64_t>{0, 1LL << 32}, {1, 2}, device());
  EXPECT_TRUE(fails_with("-2147483648 to 2147483647", [&] { Coordinates{wide}; }));
  const Coordinates ends = coordinates_of({{0, INT_MAX}, {0, INT_MIN}}, device());
  EXPECT_TRUE(fails_with("the range is", [&] { sparse::submanifold_map(ends); }));
}

PUMICE_DEVICE_SUITE(Maps);

TEST_P(Maps, NeighboursReadTheFirstOfARepeatedCoordinate) {
  const auto map = sparse::submanifold_map(coordinates_of({{0, 1}, {0, 0}, {0, 1}}, device()));
  EXPECT_EQ(map.table().to_vector<int>(), (Ints{1, -1, 1, 0, 1, 2, -1, 0, -1}));
}

TEST_P(Maps, StridesRoundDownAndRespectTheExtent) {
  const sparse::Window halve{.size = {2}, .stride = {2}};
  EXPECT_EQ(sites_of(strided_map(coordinates_of({{0, -1, 0, 0}}, device()), halve).outputs()),
            (std::vector<Site>{{0, -1, 0, 0}}));
  const Coordinates dropped = strided_map(coordinates_of({{0, 4}}, device(), {5}), halve).outputs();
  EXPECT_EQ(dropped.rows(), 0);
  EXPECT_EQ(strided_map(dropped, halve).outputs().extent(), Ints{1});
  EXPECT_TRUE(fails_with("axis 1 has the extent 2",
                         [&] { strided_map(coordinates_of({{0, 0, 0}}, device(), {3, 2}), {}); }));
}

TEST_P(Maps, TransposingDoesNotDependOnTheExtent) {
  for (const int extent : {1224, 1324}) {
    const Coordinates one = coordinates_of({{0, 285, 280, 256}}, device(), Ints(3, extent));
    EXPECT_EQ(sites_of(transposed_map(one, {.size = {2}, .stride = {2}}).outputs()),
              sites_in_box({0, 570, 560, 512}, {0, 571, 561, 513}));
  }
}

TEST_P(Maps, AreCachedByCoordinatesAndGeometry) {
  const Coordinates line = coordinates_of({{0, 0, 0}, {0, 1, 0}}, device());
  const Coordinates apart = coordinates_of({{0, 0, 0}, {0, 5, 0}}, device());
  const Tensor table = submanifold_map(line, {3, 1}).table();
  EXPECT_EQ(submanifold_map(line, {3, 1}).table().data(), table.data());
  EXPECT_EQ(table.to_vector<int>(), (Ints{-1, 0, 0, 1, 1, -1}));
  EXPECT_EQ(submanifold_map(line, {1, 3}).table().to_vector<int>(), (Ints{-1, -1, 0, 1, -1, -1}));
  EXPECT_EQ(submanifold_map(apart, {3, 1}).table().to_vector<int>(), (Ints{-1, -1, 0, 1, -1, -1}));
}

TEST_P(Maps, RepeatOverTwentyRunsOfALargeCloud) {
  std::mt19937 random(3);
  const Tensor indices =
      tensor_of(random_sites(random, {0, -40, -40, -20}, {0, 39, 39, 19}, 0.4), 3, device());
  const auto build = [&] {
    const auto map = strided_map(Coordinates(indices), {.stride = {2}, .padding = {1}});
    return std::pair{map.outputs().indices().to_vector<int>(), map.table().to_vector<int>()};
  };
  const auto first = build();
  for (int run = 1; run < 20; ++run) ASSERT_TRUE(build() == first) << run;
}

// New rows come from a bitmap if their box is small, and otherwise from a sort.
TEST_P(Maps, AFarVoxelChangesNoOtherRow) {
  std::mt19937 random(4);
  std::vector<Site> sites = random_sites(random, {0, -9, -5, -7}, {1, 8, 11, 6}, 0.1);
  std::ranges::shuffle(sites, random);
  const Coordinates near = coordinates_of(sites, device());
  sites.push_back({2, 60'000, -60'000, 60'000});
  const Coordinates far = coordinates_of(sites, device());
  const auto check = [&](const auto& build) {
    const sparse::KernelMap small = build(near);
    const sparse::KernelMap large = build(far);
    const std::int64_t rows = small.outputs().rows();
    EXPECT_EQ(small.outputs().indices().to_vector<int>(),
              slice(large.outputs().indices(), 0, 0, rows).to_vector<int>());
    EXPECT_EQ(small.table().to_vector<int>(), slice(large.table(), 1, 0, rows).to_vector<int>());
  };
  for (const int stride : {1, 2, 3}) {
    const sparse::Window window{.size = {3, 2, 4}, .stride = {stride}, .padding = {1}};
    check([&](const Coordinates& x) { return strided_map(x, window); });
    check([&](const Coordinates& x) { return strided_map(x, window, sparse::OutputRule::cells); });
    check([&](const Coordinates& x) { return transposed_map(x, window); });
  }
}

TEST_P(Maps, RefuseBadWindows) {
  const Coordinates one = coordinates_of({{0, 0, 0, 0}}, device());
  EXPECT_TRUE(fails_with("size has 2 values", [&] { submanifold_map(one, {3, 3}); }));
  EXPECT_TRUE(fails_with("stride on axis 0 is 0", [&] { strided_map(one, {.stride = {0}}); }));
  EXPECT_TRUE(fails_with("over 4096 taps", [&] { submanifold_map(one, {4096}); }));
}

}  // namespace
}  // namespace pumice::testing
