#pragma once

// A network as its file states it, checked: what each node computes, with no choice of how.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>
#include <pumice/tensor.hpp>

#include "network/json.hpp"
#include "network/safetensors.hpp"

namespace pumice::detail {

inline constexpr std::int64_t max_channels = 16384;

enum class NodeOp : std::uint8_t { input, conv, linear, batch_norm, relu, add, concatenate };

/// How to make one kernel map. A grid is the number of a list of voxels; the input's is 0.
struct MapSpec {
  enum class Kind : std::uint8_t { submanifold, strided, inverse };

  Kind kind = Kind::submanifold;
  int input_grid = 0;
  int output_grid = 0;
  sparse::Window window{};
  sparse::OutputRule rule = sparse::OutputRule::reached;
  /// The strided map that an inverse one reverses.
  int forward = -1;
};

struct Node {
  std::string name;
  NodeOp op = NodeOp::input;
  /// Earlier nodes.
  std::vector<int> inputs;
  int grid = 0;
  std::int64_t channels = 0;
  /// A convolution's entry in `Graph::maps`.
  int map = -1;
  /// Finite floats on the host. A convolution's or linear layer's weight is [taps, in, out]; every
  /// other tensor is [channels].
  std::optional<Tensor> weight, bias, mean, variance;
  double epsilon = 0;
};

struct Graph {
  /// The first is the input.
  std::vector<Node> nodes;
  /// No two alike. Each follows the strided maps that it depends on.
  std::vector<MapSpec> maps;
  int grids = 1;
  int output = 0;
  std::int64_t parameter_count = 0;
};

/// Every tensor must belong to a node.
Graph parse_graph(const Json& json, NamedTensors tensors, std::int64_t input_channels);

/// Whether no element of a host tensor is NaN or larger in magnitude than `limit`.
bool is_within(const Tensor& values, float limit);

}  // namespace pumice::detail
