// The C++ signatures. The Python tests compare the results with NumPy's.

#include <pumice/pumice.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(Linalg);
PUMICE_DEVICE_SUITE(HashMapOps);

TEST_P(Linalg, SolvesAndFactorsAKnownMatrix) {
  const Tensor a = Tensor::from_vector<float>({0, 2, 4, 0}, {2, 2}, device());
  const Tensor b = Tensor::from_vector<float>({2, 8}, {2}, device());
  EXPECT_EQ(linalg::det(a).item<float>(), -8);
  EXPECT_EQ(linalg::solve(a, b).to_vector<float>(), (std::vector<float>{2, 1}));
  EXPECT_EQ(linalg::lstsq(a, b).solution.to_vector<float>(), (std::vector<float>{2, 1}));
  EXPECT_EQ(linalg::svd(a).s.to_vector<float>(), (std::vector<float>{4, 2}));
  const auto [p, l, u] = linalg::lu(a);
  EXPECT_EQ(matmul(p, matmul(l, u)).to_vector<float>(), a.to_vector<float>());
  EXPECT_TRUE(fails_with("is singular", [&] { linalg::inv(a * 0); }));
}

TEST_P(HashMapOps, KeepsItsRowsWhenMoved) {
  const Tensor keys = Tensor::from_vector<int>({7, -1, 7}, {3}, device());
  HashMap first(1, DType::int32, device());
  EXPECT_EQ(first.insert(keys).is_new.to_vector<int>(), (std::vector{1, 1, 0}));
  HashMap second = std::move(first);
  EXPECT_EQ(second.erase(slice(keys, 0, 0, 1)).item<int>(), 0);
  EXPECT_EQ(second.find(keys).to_vector<int>(), (std::vector{-1, 1, -1}));
  EXPECT_EQ(second.size(), 1);
}

}  // namespace
}  // namespace pumice::testing
