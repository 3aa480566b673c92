// Patch attention and its gradient on every device, against a softmax in serial float64 loops.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <pumice/program.hpp>

#include "support/devices.hpp"
#include "support/random_layers.hpp"

namespace pumice::testing {
namespace {

constexpr int rows = 330;
constexpr int heads = 2;
constexpr int patch_size = 150;

struct Attended {
  Values out;
  Values gradient;
};

Attended attend_in_loops(const Values& qkv, const Values& upstream, const std::vector<int>& order,
                         int size, double scale) {
  Attended result{Values(upstream.size()), Values(qkv.size())};
  for (int i = 0; i < rows * heads; ++i) {
    const int head = i % heads;
    const auto at = [&](int position, int part) {
      return ((order[position] * 3 + part) * heads + head) * size;
    };
    const auto dot = [&](const double* a, int b) {
      return std::inner_product(a, a + size, &qkv[b], 0.0);
    };
    const int query = at(i / heads, 0);
    const int own = (order[i / heads] * heads + head) * size;
    // The last patch borrows the keys before it.
    const int first = std::min(i / heads / patch_size * patch_size, rows - patch_size);

    Values weights(patch_size);
    for (int j = 0; j < patch_size; ++j)
      weights[j] = std::exp(scale * dot(&qkv[query], at(first + j, 1)));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    double mean_slope = 0;
    for (int j = 0; j < patch_size; ++j) {
      weights[j] /= total;
      mean_slope += weights[j] * dot(&upstream[own], at(first + j, 2));
    }
    for (int j = 0; j < patch_size; ++j) {
      const int key = at(first + j, 1);
      const int value = at(first + j, 2);
      const double slope = scale * weights[j] * (dot(&upstream[own], value) - mean_slope);
      for (int c = 0; c < size; ++c) {
        result.out[own + c] += weights[j] * qkv[value + c];
        result.gradient[query + c] += slope * qkv[key + c];
        result.gradient[key + c] += slope * qkv[query + c];
        result.gradient[value + c] += weights[j] * upstream[own + c];
      }
    }
  }
  return result;
}

class FromThePool final : public detail::ResultMemory {
 public:
  explicit FromThePool(Device device) : device_(device) {}
  Tensor allocate(const Shape& shape, DType dtype) override { return empty(shape, dtype, device_); }
  void expect_results(bool /*expected*/) override {}

 private:
  Device device_;
};

std::pair<Tensor, Tensor> attend(const Tensor& qkv, const Tensor& upstream, const Tensor& order,
                                 double scale) {
  const detail::Program program(
      R"({"dims": 0, "inputs": [["qkv", "voxels", 0], ["order", "points", 1]], "parameters": [],
          "graph": {"outputs": ["out", "out:1"], "nodes": [{"name": "out", "op": "patch_attention",
                    "inputs": ["qkv", "order"], "heads": )" +
      std::to_string(heads) + R"(, "patch_size": )" + std::to_string(patch_size) +
      R"(, "scale": )" + std::to_string(scale) + "}]}}");
  const sparse::Coordinates voxels(tensor_of(sites_in_box({0, 1}, {0, rows}), 1, qkv.device()));
  FromThePool memory(qkv.device());
  const auto results = program.forward(
      {.tensors = {qkv, order}, .voxels = {voxels, {}}, .batches = 1, .needs_tape = true}, memory);
  detail::OptionalTensors saved{qkv, order, results.outputs[0], results.outputs[1]};
  saved.insert(saved.end(), results.blocks.begin(), results.blocks.end());
  const auto gradients = results.tape.value().backward({upstream, {}}, saved, {true, false}, {},
                                                       memory, [](std::size_t) {});
  return {results.outputs[0], gradients[0].value()};
}

PUMICE_DEVICE_SUITE(Attention);

TEST_P(Attention, EveryWidthMatchesASoftmaxWithItsGradient) {
  std::mt19937 random(1);
  std::vector<int> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  // The large scales make later keys beat the earlier ones by far.
  for (const auto& [size, scale] : {std::pair{7, 0.5}, {16, 4.0}, {18, 0.25}, {40, 2.0}}) {
    const Values qkv = random_values(random, rows * 3 * heads * size);
    const Values upstream = random_values(random, rows * heads * size);
    const Attended expected = attend_in_loops(qkv, upstream, order, size, scale);
    for (const auto& [dtype, tolerance] :
         {std::pair{f32, 1e-5}, {DType::float16, 2e-3}, {DType::bfloat16, 2e-2}}) {
      SCOPED_TRACE(::testing::Message() << dtype << ' ' << size);
      const auto [out, gradient] =
          attend(tensor_of(qkv, {rows, 3 * heads * size}, dtype, device()),
                 tensor_of(upstream, {rows, heads * size}, dtype, device()),
                 Tensor::from_vector(order, {rows}, device()), scale);
      EXPECT_LT(relative_error(out, expected.out), tolerance);
      EXPECT_LT(relative_error(gradient, expected.gradient), tolerance);
    }
  }
}

}  // namespace
}  // namespace pumice::testing
