#include <random>

#include <pumice/sparse/voxelizer.hpp>
#include <pumice/views.hpp>

#include "support/dense_reference.hpp"
#include "support/devices.hpp"

namespace pumice::testing {
namespace {

using detail::Voxelizer;
using detail::VoxelRecipe;
using Floats = std::vector<float>;
using Ints = std::vector<int>;

Tensor random_points(std::int64_t points, std::int64_t columns, Device device) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> spread(-1, 1);
  Values values(points * columns);
  for (double& value : values) value = spread(random);
  return tensor_of(values, {points, columns}, DType::float32, device);
}

PUMICE_DEVICE_SUITE(VoxelRecipes);

TEST_P(VoxelRecipes, PiecesGiveTheBitsOfTheWholeCloud) {
  constexpr int points = 6000;
  for (const int dims : {2, 3}) {
    const Tensor features = random_points(points, 11, device());
    const Tensor positions = slice(features, 1, 0, dims);
    Ints batches(points);
    for (int i = 0; i < points; ++i) batches[i] = i % 7 / 5;
    const Tensor batch = Tensor::from_vector(batches, {points}, device());
    const VoxelRecipe recipe{
        .size = {0.3}, .axes = dims == 2 ? Ints{1, 0} : Ints{2, 0, 1}, .first_offset = 5};
    const auto whole = Voxelizer(recipe).finish(positions, features, batch);

    for (const int last : {4000, points}) {
      Voxelizer voxelizer(recipe);
      int start = 0;
      for (const int stop : {0, 1, 300, 300, last}) {
        voxelizer.add(slice(positions, 0, start, stop), slice(features, 0, start, stop),
                      slice(batch, 0, start, stop));
        start = stop;
      }
      const auto pieces = voxelizer.finish(slice(positions, 0, last, {}),
                                           slice(features, 0, last, {}), slice(batch, 0, last, {}));
      EXPECT_EQ(sites_of(pieces.coordinates), sites_of(whole.coordinates));
      EXPECT_EQ(pieces.features.to_vector<float>(), whole.features.to_vector<float>());
      EXPECT_EQ(pieces.point_rows.to_vector<int>(),
                slice(whole.point_rows, 0, last, {}).to_vector<int>());
    }
  }
}

TEST_P(VoxelRecipes, AxesAndOffsetsMoveColumnsAndKeepRows) {
  const Tensor cloud =
      tensor_of({5.25, 1.5, -0.25, 0.5, 9.75, 3}, {2, 3}, DType::float64, device());
  const auto voxels = Voxelizer({.size = {1}, .axes = {2, 0, 1}, .first_offset = 1})
                          .finish(cloud, slice(cloud, 1, 0, 2));
  EXPECT_EQ(sites_of(voxels.coordinates), (std::vector<Site>{{0, 3, 0, 9}, {0, -1, 5, 1}}));
  EXPECT_EQ(voxels.features.to_vector<float>(),
            (Floats{0.5, 0, 0.25, -0.5, 9.75, 5.25, -0.25, 0, 0.25, 1.5}));
}

TEST_P(VoxelRecipes, TheArithmeticDecidesTheCellOfAPointOnAFace) {
  // In float32, 0.7 is a little less than seven tenths, but its quotient rounds to 7.
  const Tensor cloud = tensor_of({0.7, 0.7, 0.7}, {1, 3}, DType::float32, device());
  VoxelRecipe recipe{.size = {0.1}};
  EXPECT_EQ(sites_of(Voxelizer(recipe).finish(cloud, cloud).coordinates)[0], (Site{0, 6, 6, 6}));
  recipe.arithmetic = VoxelRecipe::Arithmetic::as_positions;
  EXPECT_EQ(sites_of(Voxelizer(recipe).finish(cloud, cloud).coordinates)[0], (Site{0, 7, 7, 7}));
}

TEST_P(VoxelRecipes, RangeOrderAndCapsApplyToMeansAndToLists) {
  // The cells are (1, 0), outside, (0, 2), (1, 0), (0, 0), (1, 0), outside and (0, 2).
  const Tensor positions =
      tensor_of({1, 10, 3, 10, -1, 11, 2.9, 10.4, 0, 10, 1, 10, 0, 9.9, 0, 11.4}, {8, 2},
                DType::float32, device());
  const Tensor features = tensor_of({1, 2, 3, 4, 5, 6, 7, 8}, {8, 1}, DType::float32, device());
  VoxelRecipe recipe{.size = {2, 0.5},
                     .origin = {-1, 10},
                     .extent = {2, 3},
                     .axes = {1, 0},
                     .max_voxels = 2,
                     .max_points = 2};
  auto voxels = Voxelizer(recipe).finish(positions, features);
  EXPECT_EQ(sites_of(voxels.coordinates), (std::vector<Site>{{0, 0, 0}, {0, 2, 0}}));
  EXPECT_EQ(voxels.coordinates.extent(), (Ints{3, 2}));
  EXPECT_EQ(voxels.features.to_vector<float>(), (Floats{5, 5.5}));
  EXPECT_EQ(voxels.point_rows.to_vector<int>(), (Ints{-1, -1, 1, -1, 0, -1, -1, 1}));

  recipe.order = VoxelRecipe::Order::by_appearance;
  voxels = Voxelizer(recipe).finish(positions, features);
  EXPECT_EQ(sites_of(voxels.coordinates), (std::vector<Site>{{0, 0, 1}, {0, 2, 0}}));
  EXPECT_EQ(voxels.features.to_vector<float>(), (Floats{2.5, 5.5}));
  EXPECT_EQ(voxels.point_rows.to_vector<int>(), (Ints{0, -1, 1, 0, -1, 0, -1, 1}));

  recipe.features = VoxelRecipe::Features::points;
  recipe.max_voxels.reset();
  voxels = Voxelizer(recipe).finish(positions, features);
  EXPECT_EQ(voxels.features.shape(), (Shape{3, 2, 1}));
  EXPECT_EQ(voxels.features.to_vector<float>(), (Floats{1, 4, 3, 8, 5, 0}));
  EXPECT_EQ(voxels.point_counts.to_vector<int>(), (Ints{2, 2, 1}));
}

TEST_P(VoxelRecipes, RefusesPiecesThatCannotBeJoined) {
  const Tensor cloud = random_points(4, 3, device());
  EXPECT_TRUE(fails_with("need the whole cloud",
                         [&] { Voxelizer({.size = {1}, .max_voxels = 2}).add(cloud, cloud); }));
  Voxelizer voxelizer({.size = {1}});
  voxelizer.add(cloud, cloud);
  EXPECT_TRUE(fails_with("earlier pieces", [&] { voxelizer.add(cloud, slice(cloud, 1, 0, 2)); }));
}

}  // namespace
}  // namespace pumice::testing
