#include <cmath>

#include <pumice/pumice.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

using Floats = std::vector<float>;
using Ints = std::vector<int>;

/// A model whose scores are its voxels' positions, on 4 by 4 by 2 cells of 1, 1 and 2 m.
Model position_model() {
  return detail::make_model({{"pumice.version", "1"},
                             {"pumice.voxel_size", "[1, 1, 2]"},
                             {"pumice.features", R"([{"kind": "position"}])"},
                             {"pumice.axes", R"("zyx")"},
                             {"pumice.recipe", R"({"range": [0, 0, 0, 4, 4, 4], "max_voxels": 2})"},
                             {"pumice.graph", R"({"nodes": [], "outputs": ["input"]})"}},
                            {});
}

/// Two points in one voxel, one outside, one alone, one that is not finite and one beyond the cap.
Tensor six_points() {
  const Floats values{3.25F, 0,    0, 3.75F, 0, 1, -1, 0, 0,  //
                      0,     2.5F, 0, NAN,   0, 0, 0,  0, 3};
  return Tensor::from_vector(values, {6, 3});
}

PUMICE_DEVICE_SUITE(Runners);

TEST_P(Runners, ARecipeCountsThePointsThatItLeavesOut) {
  const Runner runner(position_model(), device());
  EXPECT_EQ(runner.model().voxel_sizes(), (std::array{1.0, 1.0, 2.0}));
  for (const Prediction& prediction :
       {runner.run(six_points()), runner.run(PointCloud::from_array(six_points()))}) {
    EXPECT_EQ(prediction.voxels, 2);
    EXPECT_EQ(prediction.outside_points, 1);
    EXPECT_EQ(prediction.skipped_points, 1);
    EXPECT_EQ(prediction.capped_points, 1);
    EXPECT_EQ(select(prediction.scores, 0, 1).to_vector<float>(), (Floats{3.5F, 0, 0.5F}));
    EXPECT_EQ(prediction.classes().to_vector<int>(), (Ints{0, 0, -1, 1, -1, -1}));
  }
  const ModelInput input = runner.voxelize(six_points());
  EXPECT_EQ(input.coordinates.extent(), (Ints{2, 4, 4}));
  EXPECT_EQ(input.coordinates.indices().to_vector<int>(), (Ints{0, 0, 2, 0, 0, 0, 0, 3}));
}

TEST_P(Runners, ClassesAndConfidenceNeedNoScores) {
  const Runner runner(position_model(), device());
  const Prediction lean = runner.run(six_points(), {.classes_only = true, .with_confidence = true});
  EXPECT_EQ(lean.scores.shape(), (Shape{6, 0}));
  for (const Prediction& prediction : {lean, runner.run(six_points())}) {
    EXPECT_EQ(prediction.classes().to_vector<int>(), (Ints{0, 0, -1, 1, -1, -1}));
    const Floats confidence = prediction.confidence().to_vector<float>();
    EXPECT_NEAR(confidence[3], std::exp(2.5) / (std::exp(2.5) + 2), 1e-6);
    EXPECT_TRUE(std::isnan(confidence[2]));
  }
  EXPECT_THROW(runner.run(six_points(), {.classes_only = true}).confidence(), Error);
}

}  // namespace
}  // namespace pumice::testing
