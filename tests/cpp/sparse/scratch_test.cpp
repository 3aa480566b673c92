#include <algorithm>

#include <pumice/memory.hpp>
#include <pumice/ops/matmul.hpp>
#include <pumice/views.hpp>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

/// The most bytes that `op` holds at once, besides its result. Only the newest block is reused.
std::int64_t peak_scratch(Device device, const std::function<Tensor()>& op) {
  const Tensor arena = empty({800'000'000}, DType::uint8, device);
  std::int64_t used = 0;
  std::int64_t live = 0;
  std::int64_t peak = 0;
  const AllocatorScope scope(device, [&](const Stream& /*stream*/, std::size_t bytes) {
    const auto size = static_cast<std::int64_t>((bytes + 255) / 256 * 256);
    if (size > arena.size() - used) throw Error(ErrorKind::out_of_memory, "the arena is full");
    void* block = arena.data<std::uint8_t>() + std::exchange(used, used + size);
    peak = std::max(peak, live += size);
    return std::shared_ptr<void>(block, [&, size, end = used](void* /*block*/) {
      live -= size;
      if (used == end) used -= size;
    });
  });
  const Tensor result = op();
  synchronize(device);
  return peak - result.size() * itemsize(result.dtype());
}

PUMICE_DEVICE_SUITE(Scratch);

/// Gathered rows would take 1 KB for each edge, and a table for each repeat of a tap far more.
TEST_P(Scratch, ListsNeedEdgesPlusRowsTimesTaps) {
  constexpr int rows = 2000;
  constexpr int taps = 27;
  constexpr int edges = 100'000;
  constexpr int channels = 256;
  std::mt19937 random(1);
  std::vector<int> index(edges);
  std::vector<int> tap(edges);
  std::vector<int> splits(rows + 1);
  for (int e = 0; e < edges; ++e) {
    index[e] = static_cast<int>(random() % rows);
    tap[e] = e < edges / 2 ? 0 : static_cast<int>(random() % taps);
  }
  // The first output has half of the edges, all with one tap.
  for (int row = 1; row <= rows; ++row) splits[row] = edges / 2 + row * (edges / 2 / rows);
  const auto list_of = [&](const std::vector<int>& values) {
    return Tensor::from_vector(values, {std::ssize(values)}, device());
  };
  const sparse::Neighbors list{list_of(index), list_of(tap), list_of(splits)};
  const Tensor w = zeros({taps, channels, 8}, f32, device());
  const Tensor x = zeros({rows, channels}, f32, device());
  const Tensor g = zeros({rows, 8}, f32, device());
  const sparse::Gathering weighting{.normalize = true};

  for (const auto method : {sparse::ListMethod::fused, sparse::ListMethod::im2col}) {
    const sparse::ListOptions options{.method = method, .max_temp_mem_mb = 2};
    // The constant covers the columns' budget, packed weights and each thread's own buffers.
    std::int64_t bound = 64 * (edges + rows * taps) + (4 << 20) + (num_threads() << 19);
    // A BLAS may take a workspace of a fixed size.
    if (method == sparse::ListMethod::im2col) {
      bound += peak_scratch(device(), [&] { return matmul(x, select(w, 0, 0)); });
    }
    EXPECT_LT(peak_scratch(device(), [&] { return sparse_conv(w, x, list, weighting, options); }),
              bound);
    EXPECT_LT(peak_scratch(
                  device(),
                  [&] { return sparse_conv_backprop_filter(w, x, g, list, weighting, options); }),
              bound);
    EXPECT_LT(peak_scratch(
                  device(),
                  [&] { return sparse_conv_backprop_features(w, x, g, list, weighting, options); }),
              bound);
  }
}

/// Summed in one piece, this filter's 343 splits would take 321 MB.
TEST_P(Scratch, PartialSumsStayWithinTheirBudget) {
  const auto map = submanifold_map(
      sparse::Coordinates(tensor_of({{0, 0, 0, 0}, {0, 1, 2, 3}}, 3, device())), {7});
  const sparse::Filter filter = broadcast_to(zeros({1}, f32, device()), {343, 520, 450});
  const Tensor x = zeros({2, 520}, f32, device());
  const Tensor g = zeros({2, 450}, f32, device());
  EXPECT_LT(peak_scratch(device(), [&] { return conv_filter_gradient(x, g, filter, map); }),
            256'000'000);
}

}  // namespace
}  // namespace pumice::testing
