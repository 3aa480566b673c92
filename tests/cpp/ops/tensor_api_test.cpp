// What only C++ has: overloads, defaults and operators. The Python tests check the results.

#include <cmath>
#include <sstream>

#include <pumice/ops.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(TensorApi);

TEST_P(TensorApi, OperatorsTakeTensorsAndNumbers) {
  const Tensor a = arange(-2, 2, 1, DType::int32, device());
  EXPECT_EQ((2 * a + a % 3 - 1).to_vector<int>(), (std::vector{-4, -1, -1, 2}));
  EXPECT_EQ((~(a < 0) & (a != 1)).to_vector<int>(), (std::vector{0, 0, 1, 0}));
  EXPECT_EQ((a * 2ULL).dtype(), DType::int32);
  EXPECT_EQ((a.astype(DType::float32) / 2.0).dtype(), DType::float32);
  slice(a, 0, 2, {}) += 10;
  EXPECT_EQ(a.to_vector<int>(), (std::vector{-2, -1, 10, 11}));
  EXPECT_TRUE(
      fails_with("add: 300 is outside the range of uint8", [&] { a.astype(DType::uint8) + 300; }));
}

TEST_P(TensorApi, IndexesWithABracedList) {
  const Tensor a = reshape(arange(0, 12, 1, {}, device()), {3, 4});
  const Tensor rows = Tensor::from_vector<int>({2, 0}, {2});
  EXPECT_EQ(at(a, {rows, Slice{.step = -2}}).to_vector<int>(), (std::vector{11, 9, 3, 1}));
  EXPECT_EQ(at(a, {NewAxis{}, Ellipsis{}, -1}).shape(), (Shape{1, 3}));
  assign_at(a, {a > 3}, 0);
  EXPECT_EQ(sum(a).item<int>(), 6);
}

TEST_P(TensorApi, ReducesOneAxisOrSeveral) {
  const Tensor a = ones({2, 3, 4}, DType::float32, device());
  EXPECT_EQ(sum(a, 0).shape(), (Shape{3, 4}));
  EXPECT_EQ(sum(a, {0, -1}, true).to_vector<float>(), (std::vector{8.F, 8.F, 8.F}));
  EXPECT_TRUE(allclose(mean(a), 1));
}

TEST_P(TensorApi, RepeatsAndRolls) {
  const Tensor a = reshape(arange(0, 4, 1, {}, device()), {2, 2});
  EXPECT_EQ(roll(a, 1).to_vector<int>(), (std::vector{3, 0, 1, 2}));
  EXPECT_EQ(roll(a, {1}, {0}).to_vector<int>(), (std::vector{2, 3, 0, 1}));
  EXPECT_EQ(repeat(a, 2).shape(), (Shape{8}));
  EXPECT_EQ(repeat(a, select(a, 0, 0), 1).to_vector<int>(), (std::vector{1, 3}));
  EXPECT_EQ(broadcast_shapes({{2, 1}, {3}, {}}), (Shape{2, 3}));
}

TEST_P(TensorApi, SortsAndSearches) {
  const Tensor a = Tensor::from_vector<float>({1, 2, 2, NAN, NAN}, {5}, device());
  EXPECT_EQ(argsort(a, 0, SortOrder::descending).to_vector<int>(), (std::vector{1, 2, 0, 3, 4}));
  EXPECT_EQ(searchsorted(a, 2).item<int>(), 1);
  EXPECT_EQ(searchsorted(a, 2, SearchSide::right).item<int>(), 3);
  EXPECT_EQ(unique(a).size(), 3);
  EXPECT_EQ(unique(a, {}, false).size(), 4);
  EXPECT_EQ(stddev(slice(a, 0, 0, 2)).item<float>(), 0.5F);
}

TEST_P(TensorApi, PrintsBothTriangles) {
  const auto [upper, lower] = triul(full({2, 2}, 2.5, DType::float32, device()));
  std::ostringstream text;
  text << upper << lower;
  EXPECT_EQ(text.str(), "[[2.5, 2.5],\n [0.0, 2.5]][[1.0, 0.0],\n [2.5, 1.0]]");
}

}  // namespace
}  // namespace pumice::testing
