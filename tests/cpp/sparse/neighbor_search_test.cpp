// The C++ signatures. The Python tests compare the results with brute force.

#include <pumice/ops/creation.hpp>
#include <pumice/sparse/neighbor_search.hpp>
#include <pumice/views.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(NeighborSearch);

/// Point i is at i on a line.
Tensor line_on(Device device) {
  return reshape(arange(0, 5000, 1, DType::float32, device), {-1, 1});
}

TEST_P(NeighborSearch, FindsTheNearestWithTiesToTheLowerIndex) {
  const sparse::NeighborIndex index(line_on(device()));
  const Tensor queries = Tensor::from_vector<float>({4096, -2}, {2, 1}, device());
  EXPECT_EQ(index.knn(queries, 2).index.to_vector<int>(), (std::vector{4096, 4095, 0, 1}));
  const auto hybrid = index.knn(queries, 2, {.ignore_query_point = true}, 2.0);
  EXPECT_EQ(hybrid.index.to_vector<int>(), (std::vector{4095, 4097, 0, -1}));
  EXPECT_EQ(hybrid.counts.to_vector<int>(), (std::vector{2, 1}));
}

TEST_P(NeighborSearch, KeepsEachQueryToItsRadiusAndItsBatch) {
  const sparse::NeighborIndex index(line_on(device()),
                                    Tensor::from_vector<int>({0, 100, 5000}, {3}));
  const Tensor queries = Tensor::from_vector<float>({99, 99}, {2, 1}, device());
  const Tensor radii = Tensor::from_vector<float>({1, 3}, {2}, device());
  const auto found = index.within(queries, radii, {.row_splits = arange(0, 3)},
                                  {.return_distances = true, .sort = true});
  EXPECT_EQ(found.neighbors.index.to_vector<int>(), (std::vector{99, 98, 100, 101, 102}));
  EXPECT_EQ(found.distances.to_vector<float>(), (std::vector<float>{0, 1, 1, 4, 9}));
  EXPECT_TRUE(fails_with("the same batches", [&] { index.within(queries, 1.0); }));
}

}  // namespace
}  // namespace pumice::testing
