#include <pumice/ops/matmul.hpp>
#include <pumice/views.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(Matmul);

/// Small integers, so that every dtype's sums are exact.
std::vector<int> pattern(int count, int seed) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = (i * i + seed * i) % 7 % 3 - 1;
  return values;
}

TEST_P(Matmul, AccumulatesTransposedViewsIntoASlice) {
  struct Sizes {
    int rows, columns, depth;
  };
  for (const auto [rows, columns, depth] :
       {Sizes{2, 3, 4}, {70, 33, 45}, {1, 90, 80}, {20, 1, 600}}) {
    const std::vector<int> left = pattern(depth * rows, 1);
    const std::vector<int> right = pattern(depth * columns, 2);
    std::vector<int> expected = pattern(rows * (columns + 1), 3);
    const Tensor start = Tensor::from_vector(expected, {rows, columns + 1}, device());
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) {
        int& sum = expected[i * (columns + 1) + j + 1];
        sum *= 2;
        for (int k = 0; k < depth; ++k) sum -= left[k * rows + i] * right[k * columns + j];
      }
    }
    for (const DType dtype : {DType::int16, DType::float16, DType::float32}) {
      const Tensor a = Tensor::from_vector(left, {depth, rows}, device()).astype(dtype);
      const Tensor b = Tensor::from_vector(right, {depth, columns}, device()).astype(dtype);
      const Tensor whole = start.astype(dtype);
      const Tensor part = slice(whole, 1, 1, {});
      addmm(part, transpose(a), b, 2, -1, part, {.allow_tf32 = true});
      EXPECT_EQ(whole.to_vector<int>(), expected) << dtype << " with " << rows << " rows";
    }
  }
}

TEST_P(Matmul, NamesBothShapesInAnError) {
  EXPECT_TRUE(fails_with("matmul: cannot multiply [5, 3] by [4, 2]", [] {
    matmul(zeros({5, 3}, DType::float32, device()), zeros({4, 2}, DType::float32, device()));
  }));
}

}  // namespace
}  // namespace pumice::testing
