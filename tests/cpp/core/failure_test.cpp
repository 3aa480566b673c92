#include <cstdlib>
#include <stdexcept>
#include <utility>

#include <pumice/memory.hpp>
#include <pumice/model.hpp>
#include <pumice/ops.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

PUMICE_DEVICE_SUITE(Failures);

TEST_P(Failures, MemoryIsReturnedWhereverARunFails) {
  const Runner runner(Model::load("aerial"), device());
  const Tensor points = Tensor::from_vector<float>({0, 0, 0, 1, 1, 0, 9, 2, 3}, {3, 3});
  const std::vector<float> expected = runner.run(points).scores.to_vector<float>();
  const Tensor arena = empty({1 << 24}, DType::uint8, device());
  const std::int64_t in_use = memory_stats(device()).in_use;
  int failures = 0;
  for (int allowed = 0; failures * 7 == allowed; allowed += 7) {
    int live_blocks = 0;
    std::size_t used = 0;
    const AllocatorScope scope(
        device(), [&, left = allowed](const Stream&, std::size_t bytes) mutable {
          if (left-- <= 0) throw Error(ErrorKind::out_of_memory, "refused");
          void* block = static_cast<char*>(arena.data()) + used;
          used += (bytes + 255) / 256 * 256;
          if (std::cmp_greater(used, arena.size()))
            throw std::length_error("the arena is too small");
          ++live_blocks;
          return std::shared_ptr<void>(block, [&](void* /*block*/) { --live_blocks; });
        });
    try {
      EXPECT_EQ(runner.run(points).scores.to_vector<float>(), expected);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::out_of_memory);
      ++failures;
    }
    synchronize(device());
    EXPECT_EQ(live_blocks, 0) << "after " << allowed << " allocations";
  }
  EXPECT_GT(failures, 5);
  EXPECT_EQ(memory_stats(device()).in_use, in_use);
}

TEST_P(Failures, ExitIsCleanWithATensorStillAlive) {
  // The child must start afresh, since no device survives a fork.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [&] {
    // Its kernels may still be running.
    static Tensor alive;
    alive = ones({1 << 20}, DType::float32, device()) * 2;
    std::exit(0);
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace pumice::testing
