// The C++ signatures. The Python tests compare the results with NumPy's.

#include <cmath>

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

TEST_P(Linalg, FactorsASymmetricMatrix) {
  const Tensor a = Tensor::from_vector<float>({4, 0, 2, 0, 9, 0, 2, 0, 2}, {3, 3}, device());
  EXPECT_EQ(linalg::cholesky(a).to_vector<float>(),
            (std::vector<float>{2, 0, 0, 0, 3, 0, 1, 0, 1}));
  const auto [values, vectors] = linalg::eigh(a);
  EXPECT_TRUE(allclose(matmul(a, vectors), vectors * values, 0, 1e-5));
  EXPECT_EQ(linalg::eigvalsh(a).to_vector<float>().back(), 9);
  const auto [q, r] = linalg::qr(a);
  EXPECT_TRUE(allclose(linalg::matmul(q, r), a, 0, 1e-5));
  EXPECT_FLOAT_EQ(linalg::slogdet(a).logabsdet.item<float>(), std::log(36.0F));
  EXPECT_TRUE(allclose(linalg::pinv(a), linalg::matrix_power(a, -1), 0, 1e-5));
  EXPECT_EQ(linalg::matrix_rank(a).item<int>(), 3);
  EXPECT_EQ(linalg::matrix_rank(a, 0.5).item<int>(), 2);
  EXPECT_EQ(linalg::matrix_rank(a, ones({}, DType::float32, device())).item<int>(), 0);
}

TEST_P(Linalg, TakesProductsAndNorms) {
  const Tensor a = Tensor::from_vector<float>({1, 2, 2, 0, 0, -4}, {2, 3}, device());
  const Tensor row = select(a, 0, 0);
  EXPECT_EQ(linalg::vecdot(a, row).to_vector<float>(), (std::vector<float>{9, -8}));
  EXPECT_EQ(linalg::cross(a, row).to_vector<float>(), (std::vector<float>{0, 0, 0, 8, -4, 0}));
  EXPECT_EQ(linalg::trace(linalg::outer(row, row)).item<float>(), 9);
  EXPECT_EQ(linalg::tensordot(a, a).item<float>(), 25);
  EXPECT_EQ(linalg::tensordot(a, linalg::matrix_transpose(a), {0}, {1}).shape(), (Shape{3, 3}));
  EXPECT_EQ(linalg::diagonal(a, 1).to_vector<float>(), (std::vector<float>{2, -4}));
  EXPECT_EQ(linalg::vector_norm(a, -1).to_vector<float>(), (std::vector<float>{3, 4}));
  EXPECT_EQ(linalg::matrix_norm(a).item<float>(), 5);
  EXPECT_EQ(linalg::matrix_norm(a, linalg::MatrixNorm::max_column_sum).item<float>(), 6);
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
