// Times both gradients of some layers in float16 on two devices, which take turns.
//
//     layer_gradients VOXELS.npy DEVICE PEER OP:LEVEL:IN:OUT ...
//
// OP is a model file's submanifold_conv (of size 3), strided_conv or inverse_conv (of size 2), or
// linear. LEVEL counts the halvings of its input. Each layer gets a line of microseconds: the
// features' gradient on the device and on the peer, and then the filter's.

#include <cstdio>
#include <sstream>

#include <pumice/pumice.hpp>

#include "timing.hpp"

namespace {

using namespace pumice;

struct Layer {
  explicit Layer(std::string text) {
    std::ranges::replace(text, ':', ' ');
    if (!(std::istringstream(text) >> op >> level >> in >> out)) {
      throw std::runtime_error("expected OP:LEVEL:IN:OUT, not " + text);
    }
  }

  std::string op;
  int level = 0;
  int in = 0;
  int out = 0;
};

sparse::KernelMap map_of(const Layer& layer, const Tensor& voxels) {
  const sparse::Window halve{.size = {2}, .stride = {2}};
  const bool is_inverse = layer.op == "inverse_conv";
  sparse::Coordinates fine(voxels);
  for (int level = is_inverse ? 1 : 0; level < layer.level; ++level)
    fine = strided_map(fine, halve).outputs();
  if (is_inverse) return strided_map(fine, halve).inverse();
  if (layer.op == "strided_conv") return strided_map(fine, halve);
  return submanifold_map(fine, {layer.op == "linear" ? 1 : 3});
}

struct Gradients {
  Tensor of_features() const {
    return is_linear ? linear_feature_gradient(gradient, filter)
                     : conv_feature_gradient(gradient, filter, map);
  }
  Tensor of_filter() const {
    return is_linear ? linear_filter_gradient(features, gradient, filter)
                     : conv_filter_gradient(features, gradient, filter, map);
  }

  bool is_linear;
  sparse::KernelMap map;
  Tensor features;
  Tensor gradient;
  sparse::Filter filter;
};

void require_close(const Tensor& given, const Tensor& wanted) {
  const Tensor expected = wanted.to("cpu").astype(DType::float64);
  const Tensor error = given.to("cpu").astype(DType::float64) - expected;
  if (!(sum(error * error).item<double>() <= 1e-6 * sum(expected * expected).item<double>())) {
    throw std::runtime_error("the devices' gradients differ");
  }
}

void time_layer(const Layer& layer, const Tensor& voxels, Device device, Device peer) {
  const sparse::KernelMap map = map_of(layer, voxels.to(device));
  const Gradients ours{layer.op == "linear", map,
                       random_tensor({map.inputs().rows(), layer.in}, DType::float16, device),
                       random_tensor({map.outputs().rows(), layer.out}, DType::float16, device),
                       random_tensor({map.taps(), layer.in, layer.out}, DType::float16, device)};
  const Gradients theirs{ours.is_linear, map_of(layer, voxels.to(peer)), ours.features.to(peer),
                         ours.gradient.to(peer), ours.filter.weights().to(peer)};
  for (const auto gradient : {&Gradients::of_features, &Gradients::of_filter}) {
    require_close((ours.*gradient)(), (theirs.*gradient)());
    std::printf("%.1f ", microseconds(device, [&] { (ours.*gradient)(); }));
    std::printf("%.1f ", microseconds(peer, [&] { (theirs.*gradient)(); }));
  }
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 5)
    throw std::runtime_error("usage: layer_gradients VOXELS.npy DEVICE PEER OP:LEVEL:IN:OUT ...");
  const Tensor voxels = read_npy(argv[1]);
  for (int i = 4; i < argc; ++i) time_layer(Layer(argv[i]), voxels, argv[2], argv[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
