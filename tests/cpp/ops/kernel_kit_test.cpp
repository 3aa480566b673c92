// g++ builds this file, so its kernels run on the CPU. The example covers the other devices.

#include <random>

#include <pumice/kernel.hpp>
#include <pumice/ops.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

using kernel::Indexer;
using kernel::parallel_for;

struct SumAndDifference {
  void operator()(int a, int b, int& sum, int& difference) const {
    sum = a + b;
    difference = a - b;
  }
};
using Operands = Indexer<const int, const int, int, int>;

Tensor counting(const Shape& shape) {
  return reshape(arange(0, empty(shape).size(), 1, DType::int32), shape);
}

TEST(KernelKit, VisitsStridedOperandsOnSeveralThreads) {
  const Tensor a = transpose(counting({7, 101, 211}));
  const Tensor b = slice(counting({101, 1}), 0, {}, {}, -1);
  const Tensor sum = empty(a.shape(), DType::int32);
  const Tensor difference = select(empty({211, 101, 7, 2}, DType::int32), 3, 1);
  parallel_for<SumAndDifference>(Operands(a, b, sum, difference), {});
  EXPECT_EQ(sum.to_vector<int>(), (a + b).to_vector<int>());
  EXPECT_EQ(difference.to_vector<int>(), (a - b).to_vector<int>());
}

TEST(KernelKit, ReadsOverlappingInputsAsTheyWere) {
  const Tensor a = counting({2, 2});
  const Tensor difference = empty({2, 2}, DType::int32);
  parallel_for<SumAndDifference>(Operands(a, transpose(a), a, difference), {});
  EXPECT_EQ(a.to_vector<int>(), (std::vector{0, 3, 3, 6}));
  EXPECT_EQ(difference.to_vector<int>(), (std::vector{0, -1, 1, 0}));
}

TEST(KernelKit, GivesTheRowMajorIndexWhateverTheStrides) {
  struct Number {
    void operator()(kernel::LinearIndex index, int& out) const {
      out = static_cast<int>(index.value);
    }
  };
  const Tensor out = transpose(empty({7, 101, 211}, DType::int32));
  for (const Tensor& view : {out, transpose(out), slice(out, 1, {}, {}, -2)}) {
    parallel_for<Number>(Indexer<int>(view), {});
    EXPECT_EQ(view.to_vector<int>(), counting(view.shape()).to_vector<int>());
  }
}

TEST(KernelKit, GivesEachCallOfAChangingFunctorItsOwnCopy) {
  struct Accumulate {
    int total;
    void operator()(int value, int& out) { out = total += value; }
  };
  struct Count {
    int* next;
    void operator()(std::int64_t i) { *(next += i) = static_cast<int>(i); }
  };
  const Tensor out = empty({100'000}, DType::int32);
  parallel_for<Count>("cpu", out.size(), {}, out.data<int>());
  parallel_for<Accumulate>(Indexer<const int, int>(out, out), {}, 5);
  EXPECT_EQ(out.to_vector<int>(), (counting(out.shape()) + 5).to_vector<int>());
}

TEST(KernelKit, AcceptsNoElements) {
  const Tensor none = empty({0, 3}, DType::int32);
  EXPECT_TRUE(
      parallel_for<SumAndDifference>(Operands(none, counting({3}), none, none), {}).is_complete());
}

TEST(KernelKit, RefusesOperandsThatDoNotFit) {
  const Tensor a = counting({2, 3});
  const Tensor row = counting({3});
  const auto refuses = [&](const char* message, const Tensor& b, const Tensor& out) {
    return fails_with(message, [&] { static_cast<void>(Operands(a, b, out, a)); });
  };
  EXPECT_TRUE(refuses("got a float32 tensor where the kernel takes int32", ones({3}), a));
  EXPECT_TRUE(refuses("cannot broadcast [2, 3] with [2]", counting({2}), a));
  EXPECT_TRUE(refuses("got an output of shape [3]; expected [2, 3]", row, row));
  EXPECT_TRUE(refuses("read-only", row, broadcast_to(row, {2, 3})));
}

TEST(KernelKit, RefusesALaunchThatCannotWork) {
  struct Nothing {
    void operator()(std::int64_t /*i*/) const {}
  };
  EXPECT_TRUE(fails_with("not compiled for cuda:0; build its file with nvcc",
                         [] { parallel_for<Nothing>("cuda:0", 1, {}); }));
  EXPECT_TRUE(fails_with("got a count of -1", [] { parallel_for<Nothing>("cpu", -1, {}); }));
}

TEST(KernelKit, DivisorIsExactUpToTheLargestIndex) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 100'000; ++trial) {
    const auto value = static_cast<std::int64_t>(random() >> (1 + trial % 63) | 1ULL << trial % 7);
    const auto number = static_cast<std::int64_t>(random() >> (1 + trial % 61));
    const detail::Divisor divisor(value);
    for (const std::int64_t dividend : {number, number / value * value, value - 1, INT64_MAX}) {
      ASSERT_EQ(divisor.quotient(dividend), dividend / value) << dividend << " / " << value;
    }
  }
}

}  // namespace
}  // namespace pumice::testing
