// Times every convolution kernel of a device on each level of a scan, for tuning.
//
//     conv_kernels VOXELS.npy DEVICE DTYPE [LEVEL:IN:OUT ...]
//
// VOXELS is integers [rows, 4], as workloads.py writes. DTYPE may be tf32. Times are in
// microseconds; "auto" is the library's own choice, and kernels far slower than that are left out.

#include <algorithm>
#include <cstdio>
#include <functional>
#include <sstream>

#include <pumice/io.hpp>
#include <pumice/sparse.hpp>
#include <pumice/views.hpp>

#include "timing.hpp"

namespace {

using namespace pumice;

struct Case {
  std::size_t level;
  int in;
  int out;
};

void time_kernels(std::vector<std::string> kernels, Device device, double flop,
                  const std::function<void(const std::string&)>& call) {
  std::ranges::sort(kernels);
  const double chosen = microseconds(device, [&] { call(""); });
  std::printf(" auto %.1f (%.0f GFLOP/s)", chosen, 1e-3 * flop / chosen);
  for (const std::string& kernel : kernels) {
    const double time = microseconds(device, [&] { call(kernel); });
    if (time < 1.5 * chosen) std::printf(" %s %.1f", kernel.c_str(), time);
  }
  std::printf("\n");
}

void time_layer(const sparse::KernelMap& map, const Case& layer, DType dtype, bool tf32) {
  const Device device = map.inputs().device();
  const Tensor features = random_tensor({map.inputs().rows(), layer.in}, dtype, device);
  const Tensor gradient = random_tensor({map.outputs().rows(), layer.out}, dtype, device);
  const sparse::Filter filter = random_tensor({map.taps(), layer.in, layer.out}, dtype, device);
  const auto pairs =
      std::ranges::count_if(map.table().to_vector<int>(), [](int row) { return row >= 0; });
  const double flop = 2.0 * static_cast<double>(pairs) * layer.in * layer.out;
  std::printf("%zu:%d:%d", layer.level, layer.in, layer.out);
  time_kernels(detail::conv_kernels(device, dtype, tf32), device, flop, [&](const auto& kernel) {
    conv(features, filter, map, {.allow_tf32 = tf32, .kernel = kernel});
  });
  std::printf("  filter");
  time_kernels(detail::filter_gradient_kernels(device, dtype, tf32), device, flop,
               [&](const auto& kernel) {
                 conv_filter_gradient(features, gradient, filter, map,
                                      {.allow_tf32 = tf32, .kernel = kernel});
               });
}

std::vector<Case> parse_cases(char** first, char** last) {
  if (first == last) {
    return {{0, 4, 32},    {0, 32, 32},   {0, 64, 64},  {0, 96, 96}, {0, 128, 128},
            {0, 256, 256}, {1, 32, 32},   {1, 128, 96}, {2, 64, 64}, {2, 192, 128},
            {3, 128, 128}, {3, 384, 256}, {4, 256, 256}};
  }
  std::vector<Case> cases;
  for (; first != last; ++first) {
    Case& layer = cases.emplace_back();
    char colon = 0;
    if (!(std::istringstream(*first) >> layer.level >> colon >> layer.in >> colon >> layer.out)) {
      throw std::runtime_error(std::string("expected LEVEL:IN:OUT, not ") + *first);
    }
  }
  return cases;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4)
    throw std::runtime_error("usage: conv_kernels VOXELS.npy DEVICE DTYPE [LEVEL:IN:OUT ...]");
  const Device device(argv[2]);
  const bool tf32 = std::string_view(argv[3]) == "tf32";
  const DType dtype = tf32 ? DType::float32 : detail::parse_dtype(argv[3]);
  std::vector<sparse::Coordinates> levels{sparse::Coordinates(read_npy(argv[1]).to(device))};

  const auto time_on_fresh_rows = [&](const std::function<void(const sparse::Coordinates&)>& work) {
    return microseconds(device, [&] { work(sparse::Coordinates(levels[0].indices())); });
  };
  const sparse::Window halve{.size = {2}, .stride = {2}};
  const double import = time_on_fresh_rows([](const auto&) {});
  const Tensor column = random_tensor({levels[0].rows(), 8}, dtype, device);
  const sparse::Filter narrow = random_tensor({27, 8, 8}, dtype, device);
  const auto convolve = [&](const auto& rows) { conv(column, narrow, submanifold_map(rows)); };
  std::printf(
      "import %.0f, submanifold map %.0f, sorted too %.0f, strided map %.0f\n", import,
      time_on_fresh_rows([](const auto& rows) { submanifold_map(rows); }) - import,
      time_on_fresh_rows(convolve) - import - microseconds(device, [&] { convolve(levels[0]); }),
      time_on_fresh_rows([&](const auto& rows) { strided_map(rows, halve); }) - import);

  const auto few = submanifold_map(sparse::Coordinates(slice(levels[0].indices(), 0, 0, 1)));
  const Tensor one_row = slice(column, 0, 0, 1);
  std::printf("one cached layer on one row %.1f\n",
              microseconds(device, [&] { conv(one_row, narrow, few); }));

  for (const Case& layer : parse_cases(argv + 4, argv + argc)) {
    while (levels.size() <= layer.level)
      levels.push_back(strided_map(levels.back(), halve).outputs());
    time_layer(submanifold_map(levels[layer.level]), layer, dtype, tf32);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
