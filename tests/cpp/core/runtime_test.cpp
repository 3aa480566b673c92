#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <random>

#include <pumice/memory.hpp>
#include <pumice/tensor.hpp>
#include <pumice/views.hpp>

#include "support/devices.hpp"

namespace pumice::testing {
namespace {

std::vector<std::int32_t> counting(int count) {
  std::vector<std::int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(DeviceName, ParsesEveryAcceptedSpelling) {
  EXPECT_EQ(Device("CPU:0").name(), "cpu");
  EXPECT_EQ(Device("Cuda").name(), "cuda:0");
  EXPECT_EQ(Device("sycl:12"), Device(DeviceKind::sycl, 12));
}

TEST(DeviceName, RejectsOthers) {
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu:1", "sycl:99999999999"}) {
    EXPECT_TRUE(fails_with("unknown device", [&] { Device{name}; })) << name;
  }
}

TEST(Backends, AMissingOneHasAReason) {
  const auto all = backends();
  ASSERT_EQ(all.size(), 3U);
  for (const BackendInfo& backend : all) {
    EXPECT_TRUE(!backend.devices.empty() || !backend.problem.empty()) << backend.name;
  }
  EXPECT_TRUE(fails_with("cuda:99 is not available", [] { empty({1}, DType::uint8, "cuda:99"); }));
}

TEST(Fork, AChildComputesWithoutHanging) {
  const Tensor large = Tensor::from_vector(counting(1 << 20), {1 << 20}).astype(DType::float32);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(select(large.astype(DType::int64), 0, -1).item<int>() == (1 << 20) - 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

PUMICE_DEVICE_SUITE(Runtime);

TEST_P(Runtime, ViewsShareStorageAndSurviveTheRoundTrip) {
  const Tensor matrix = Tensor::from_vector(counting(6), {2, 3}, device());
  EXPECT_EQ(transpose(matrix).to_vector<int>(), (std::vector{0, 3, 1, 4, 2, 5}));
  slice(matrix, 1, {}, {}, -2).assign(zeros({}, DType::float32));
  EXPECT_EQ(matrix.to("cpu").to_vector<double>(), (std::vector<double>{0, 1, 0, 0, 4, 0}));
}

TEST_P(Runtime, ThePoolReusesAFreedBlock) {
  const void* first = empty({3'000'000}, DType::uint8, device()).data();
  const std::int64_t reserved = memory_stats(device()).reserved;
  if (reserved == memory_stats(device()).in_use) GTEST_SKIP() << "PUMICE_POOL is off";
  EXPECT_EQ(empty({2'999'000}, DType::uint8, device()).data(), first);
  EXPECT_EQ(memory_stats(device()).reserved, reserved);
  release_cached_memory(device());
  EXPECT_EQ(memory_stats(device()).reserved, memory_stats(device()).in_use);
}

TEST_P(Runtime, ChangingSizesKeepMemoryFlat) {
  release_cached_memory(device());
  const std::int64_t before = memory_stats(device()).reserved;
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    empty({static_cast<std::int64_t>(random() % 4'000'000)}, DType::uint8, device());
  }
  EXPECT_LT(memory_stats(device()).reserved - before, 30'000'000);
}

TEST_P(Runtime, AFailedAllocationLeavesTheDeviceUsable) {
  EXPECT_TRUE(fails_with("out of memory", [] { empty({1LL << 50}, DType::uint8, device()); }));
  EXPECT_TRUE(
      fails_with("too large", [] { empty({1LL << 32, 1LL << 32}, DType::uint8, device()); }));
  EXPECT_EQ(zeros({1}, DType::int32, device()).item<int>(), 0);
}

TEST_P(Runtime, StorageFreedWhileAnotherStreamReadsItIsNotReused) {
  constexpr int count = 1 << 21;
  const std::vector<std::int32_t> expected = counting(count);
  const Stream other(device());
  for (int round = 0; round < 3; ++round) {
    Tensor source = Tensor::from_vector(expected, {count}, device());
    other.wait(current_stream(device()).record());
    Tensor copy;
    {
      const StreamScope scope(other);
      EXPECT_EQ(current_stream(device()), other);
      for (int repeat = 0; repeat < 8; ++repeat) copy = source.copy();
    }
    source = Tensor();
    const Tensor overwriter = zeros({count}, DType::int32, device());
    const Event done = other.record();
    done.synchronize();
    EXPECT_TRUE(done.is_complete());
    ASSERT_EQ(copy.to_vector<std::int32_t>(), expected);
  }
}

TEST_P(Runtime, AdoptingANativeStreamTwiceGivesOneStream) {
  const Stream owned(device());
  const Stream adopted = Stream::adopt(device(), owned.native());
  EXPECT_EQ(adopted, Stream::adopt(device(), owned.native()));
  const StreamScope scope(adopted);
  EXPECT_EQ(Tensor::from_vector(counting(3), {3}, device()).copy().to_vector<int>(), counting(3));
}

}  // namespace
}  // namespace pumice::testing
