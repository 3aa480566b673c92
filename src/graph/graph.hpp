#pragma once

// A network as its file states it, checked: what each node computes, with no choice of how.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <pumice/sparse/kernel_map.hpp>
#include <pumice/tensor.hpp>

#include "core/jobs/channels.hpp"
#include "graph/json.hpp"
#include "model/safetensors.hpp"

namespace pumice::detail {

inline constexpr std::int64_t max_node_channels = 16384;

enum class NodeOp : std::uint8_t {
  input,
  conv,
  linear,
  /// A row norm, a scale and shift, or an activation.
  channels,
  add,
  multiply,
  concatenate,
  columns,
  max_pool,
  average_pool,
  global_max_pool,
  global_average_pool,
  /// A sum of values on different voxels.
  merge,
  prune,
  to_dense,
  from_dense,
};

/// How to make one kernel map. A grid is the number of a list of rows; the input's is 0.
struct MapSpec {
  /// `strided` and `transposed` make their output grid; the rest are given it.
  enum class Kind : std::uint8_t {
    submanifold,
    strided,
    transposed,
    strided_onto,
    transposed_onto,
    inverse,
  };

  Kind kind = Kind::submanifold;
  int input_grid = 0;
  int output_grid = 0;
  sparse::Window window{};
  sparse::OutputRule rule = sparse::OutputRule::reached;
  /// The map that an inverse one reverses.
  int forward = -1;
};

/// What a grid's rows stand for.
enum class GridKind : std::uint8_t { voxels, batches, dense };

struct Node {
  std::string name;
  NodeOp op = NodeOp::input;
  /// Earlier nodes.
  std::vector<int> inputs;
  int grid = 0;
  std::int64_t channels = 0;
  /// A convolution's or a pool's entry in `Graph::maps`.
  int map = -1;
  /// The node whose voxels it is given as its outputs, or -1.
  int onto = -1;
  int groups = 1;
  /// Finite floats on the host. A convolution's or linear layer's weight is [taps, in / groups,
  /// out]; every other tensor is [channels].
  std::optional<Tensor> weight, bias, mean, variance;
  RowNorm norm = RowNorm::none;
  double epsilon = 0;
  /// For `prune`, this turns the score into the mask.
  Activation activation;
  std::int64_t first_column = 0;
};

struct GraphOutput {
  std::string name;
  int node = 0;
  /// The layout of a dense output.
  bool channels_first = false;
};

struct Graph {
  int dims = 3;
  /// The first is the input.
  std::vector<Node> nodes;
  /// No two alike. Each follows the maps that it depends on.
  std::vector<MapSpec> maps;
  std::vector<GridKind> grids{GridKind::voxels};
  std::vector<GraphOutput> outputs;
  /// The channels of all outputs on the input's voxels, and of the first of them.
  std::int64_t score_channels = 0;
  std::int64_t class_channels = 0;
  std::int64_t parameter_count = 0;
};

/// Every tensor must belong to a node.
Graph parse_graph(const Json& json, NamedTensors tensors, int dims, std::int64_t input_channels);

/// Whether no element of a host tensor is NaN or larger in magnitude than `limit`.
bool is_within(const Tensor& values, float limit);

}  // namespace pumice::detail
