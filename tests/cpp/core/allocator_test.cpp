#include <pumice/memory.hpp>
#include <pumice/tensor.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(CallersAllocator);

TEST_P(CallersAllocator, ServesItsScopeAndIsReleasedWithoutWaiting) {
  // Stands in for memory from another library.
  const Tensor arena = empty({1024}, DType::uint8, device());
  int live_blocks = 0;
  const Allocator allocator = [&](const Stream& stream, std::size_t bytes) {
    EXPECT_EQ(stream, current_stream(device()));
    EXPECT_EQ(bytes, 12);
    ++live_blocks;
    return std::shared_ptr<void>(arena.data(), [&](void* /*block*/) { --live_blocks; });
  };
  const Tensor source = Tensor::from_vector<float>({1, 2, 3}, {3}, device());
  const std::int64_t pooled = memory_stats(device()).in_use;
  Tensor copy;
  {
    const AllocatorScope scope(device(), allocator);
    copy = source.copy();
  }
  EXPECT_EQ(copy.data(), arena.data());
  EXPECT_EQ(memory_stats(device()).in_use, pooled);
  EXPECT_EQ(copy.to_vector<float>(), (std::vector<float>{1, 2, 3}));
  EXPECT_NE(source.copy().data(), arena.data());
  EXPECT_EQ(live_blocks, 1);
  copy = {};
  EXPECT_EQ(live_blocks, 0);
}

TEST_P(CallersAllocator, FailureIsAnError) {
  const AllocatorScope scope(device(), [](const Stream&, std::size_t) { return nullptr; });
  EXPECT_TRUE(fails_with("no block of 8 bytes", [] { empty({2}, DType::float32, device()); }));
}

}  // namespace
}  // namespace pumice::testing
