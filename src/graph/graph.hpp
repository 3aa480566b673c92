#pragma once

// A checked network: what each node computes, with no choice of how. A graph from a model file is
// stored, and holds its parameters. One from PyTorch is live: they come with each run.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/json.hpp"
#include "graph/op.hpp"
#include "sparse/maps/map_spec.hpp"

namespace pumice::detail::graph {

inline constexpr std::int64_t max_stored_channels = 16384;
inline constexpr float largest_float16 = 65504;

/// What a value's rows stand for.
enum class Rows : std::uint8_t {
  voxels,
  batches,
  dense,   ///< Every cell of a bounded grid. The tensor is [batches, extent..., channels].
  points,  ///< Anything else that a caller lists, such as points or edges.
  /// float32: batch, x, y, z, length, width, height, yaw, score, class, then perhaps vx and vy.
  boxes,
};

struct Type {
  Rows rows = Rows::voxels;
  /// Values with the same number here have the same rows. Input i has grid i, or that of an
  /// earlier input.
  int grid = 0;
  /// The size of the last axis, or 0 for a tensor of fewer than two axes.
  std::int64_t channels = 0;
  /// Unset for the floats that the graph runs in.
  std::optional<DType> dtype{};

  Type with_channels(std::int64_t count) const { return {rows, grid, count, dtype}; }
};

struct Value {
  std::string name;
  Type type;
  /// Its position in `Graph::values`.
  int id = 0;
  /// The node that gives it, or -1 for an input.
  int node = -1;
};

struct Parameter {
  Shape shape;
  /// In a live graph, its position among a run's parameters.
  int position = -1;
  /// In a stored graph: finite floats on the host.
  std::optional<Tensor> stored{};
};

using Parameters = std::map<std::string, Parameter, std::less<>>;

/// A kernel map between two of the graph's grids.
struct GraphMap {
  MapSpec spec;
  int input_grid = 0;
  /// -1 asks `NodeReader::add_map` for a new grid.
  int output_grid = -1;
  /// Whether the map is given its output voxels, rather than making them.
  bool is_onto = false;
  /// The map whose ends this one swaps, or -1.
  int reverses = -1;
  /// Whether a convolution runs on it, and not only pools.
  bool is_convolved = false;
};

struct Node {
  std::string name;
  std::unique_ptr<const Op> op;
  /// Values. The outputs of one node have successive numbers.
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// The positions of its live parameters.
  std::vector<int> parameters;
  /// Its entry in `Graph::maps`, or -1.
  int map = -1;
  /// The value whose voxels it is given as its outputs, or -1.
  int onto = -1;
};

struct GraphOutput {
  std::string name;
  int value = 0;
  /// The layout of a dense output.
  bool channels_first = false;
};

struct Graph {
  /// The number of spatial axes, or 0 in a live graph that takes any.
  int dims = 3;
  bool is_stored = true;
  /// The first so many values are the inputs.
  int inputs = 1;
  int grids = 1;
  std::vector<Value> values;
  std::vector<Node> nodes;
  /// No two alike. Each follows the maps that it depends on.
  std::vector<GraphMap> maps;
  std::vector<GraphOutput> outputs;
  /// The channels of all outputs on the first input's rows, and of the first such output.
  std::int64_t score_channels = 0;
  std::int64_t class_channels = 0;
  /// The elements of all weights and biases.
  std::int64_t parameter_count = 0;

  const Type& type_of(int value) const { return values[value].type; }
};

/// Reads `{"nodes": [...], "outputs": [...]}` into a graph that has only its dims and whether it is
/// stored. Every parameter must belong to a node.
Graph read_graph(Graph graph, const std::vector<Value>& inputs, const Json& json,
                 Parameters parameters);

/// Whether no element of a host tensor is NaN or larger in magnitude than `limit`.
bool is_within(const Tensor& values, float limit);

}  // namespace pumice::detail::graph
