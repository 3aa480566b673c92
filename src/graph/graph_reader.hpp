#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace pumice::detail {

inline constexpr std::size_t max_nodes = 16384;

/// Checks a graph node by node. graph_ops.cpp knows the ops, and graph.cpp does the bookkeeping.
class GraphReader {
 public:
  GraphReader(NamedTensors tensors, int dims, std::int64_t input_channels);

  void read_node(const Json& json);
  Graph finish(const Json::Array& outputs);

 private:
  struct OpEntry {
    std::string_view name;
    NodeOp op;
    /// 0 for any number.
    std::size_t inputs;
    void (GraphReader::*read)(Members&);
  };

  void read_op(Members& members);
  void read_inputs(Members& members, std::string_view op, std::size_t count);
  void read_output(const Json& json);
  void finish_node();

  void read_submanifold(Members& members);
  void read_strided(Members& members);
  void read_transposed(Members& members);
  void read_inverse(Members& members);
  void read_linear(Members& members);
  void read_pool(Members& members);
  void read_global_pool(Members& members);
  void read_affine(Members& members);
  void read_batch_norm(Members& members);
  void read_layer_norm(Members& members);
  void read_normalize(Members& members);
  void read_softmax(Members& members);
  void read_log_softmax(Members& members);
  void read_activation(Members& members, Activation::Kind kind);
  void read_add(Members& members);
  void read_multiply(Members& members);
  void read_concatenate(Members& members);
  void read_columns(Members& members);
  void read_prune(Members& members);
  void read_to_dense(Members& members);
  void read_from_dense(Members& members);

  /// One integer for all axes, or a list with one for each. `lowest` is also the default.
  std::vector<int> read_per_axis(Members& members, std::string_view key, int lowest) const;
  void read_window_map(Members& members, MapSpec::Kind kind, std::vector<int> size);
  /// Takes a weight with this many kernel axes, and its bias. Returns the kernel size.
  std::vector<int> take_filter(Members& members, int kernel_axes);
  std::optional<Tensor> take_per_channel(std::string_view role);
  std::optional<Tensor> take(std::string_view role);
  [[noreturn]] void fail_missing(std::string_view role) const;

  static std::vector<int> identity(const MapSpec& spec);
  void use_map(const MapSpec& spec);
  int new_grid(GridKind kind);
  /// Nodes that give the same key share a grid, so that their values can be combined row by row.
  int shared_grid(std::vector<int> key, GridKind kind);
  void check_grid_kind(const Node& node, GridKind kind) const;
  static void check_same_grid(const Node& a, const Node& b);

  int find_node(const Json& reference) const;
  const Node& input(int position) const { return graph_.nodes[node_.inputs[position]]; }

  NamedTensors tensors_;
  Graph graph_;
  /// The one being read.
  Node node_;
  std::map<std::string, int> node_numbers_;
  std::map<std::vector<int>, int> map_numbers_;
  std::map<std::vector<int>, int> grid_numbers_;
};

}  // namespace pumice::detail
