#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"
#include "io/text.hpp"

namespace pumice::detail::graph {

/// What an op's constructor sees: its node, and the graph so far. Every check throws an Error, to
/// which the node's name is added.
class NodeReader {
 public:
  NodeReader(Graph graph, const std::vector<Value>& inputs, Parameters parameters);

  const Graph& graph() const { return graph_; }
  const std::string& name() const { return node_.name; }
  Attributes& attributes() { return *attributes_; }
  /// The attribute, if the graph is live. A model file has no such attributes.
  bool live_flag(std::string_view key) { return !graph_.is_stored && attributes_->flag(key); }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  const Value& input(int position = 0) const { return graph_.values[node_.inputs[position]]; }
  /// The input, which must have rows of this kind.
  const Value& input(int position, Rows rows) const;
  /// An input that lists the first input's rows in some order. In a model file, no op gets such a
  /// value without asking for it here.
  const Value& order(int position);
  /// The earlier value that an attribute names.
  const Value& named_by(std::string_view key) { return find_value(attributes_->at(key)); }
  static void check_same_grid(const Value& a, const Value& b);

  /// The node's parameter in this role, such as "weight", which must have `shape` if one is given.
  std::optional<Parameter> find_parameter(std::string_view role, const Shape& shape = {});
  Parameter parameter(std::string_view role, const Shape& shape = {});

  /// Reads the stride, the padding, the dilation and the rule, as far as the kind has them.
  MapSpec read_window(MapKind kind, std::vector<int> size);
  /// One integer for all axes, or a list with one for each. `lowest` is also the default. The
  /// axes are the graph's, unless their number is given.
  std::vector<int> read_per_axis(std::string_view key, int lowest, std::optional<int> axes = {});
  /// Returns the map's number. It is shared with any that is alike.
  int add_map(GraphMap map);
  /// Makes `map` the node's own. It leads from the first input to the voxels of `onto`, if there is
  /// one. Returns the input's type on the map's outputs.
  Type use_map(GraphMap map, const Value* onto = nullptr);
  /// The same for the window that the attributes describe, and their "taps" and "onto".
  Type use_window(MapKind kind, std::vector<int> size);
  /// That of the node's own map.
  const MapSpec& map_spec() const { return graph_.maps[node_.map].spec; }
  /// Gives the node the voxels of `onto` as its outputs, and returns the input's type on those.
  Type use_voxels(const Value& onto);
  /// The same for the map of the layer that "of" names, with its ends swapped. That layer's window
  /// must have this size.
  Type use_inverse(const std::vector<int>& size);
  /// Says that the node runs a convolution on its own map.
  void mark_map_convolved() { graph_.maps[node_.map].is_convolved = true; }

  /// The first input's type on rows of its own. Nodes that give the same `key` share theirs, so
  /// that their values can be combined row by row.
  Type on_new_grid(Rows rows, std::vector<int> key = {});
  void add_output(const Type& type);

 private:
  friend Graph read_graph(Graph graph, const std::vector<Value>& inputs, const Json& json,
                          Parameters parameters);

  void read_node(const Json& json);
  void read_output(const Json& json);
  std::vector<int> read_taps(const std::vector<int>& size);
  void add_value(std::string name, const Type& type, int node);
  const Value& find_value(const Json& reference) const;
  static void check_rows(const Value& value, Rows rows);

  Graph graph_;
  Parameters parameters_;
  Node node_;
  /// The positions that the node has asked for as orders.
  std::vector<int> orders_;
  std::optional<Attributes> attributes_;
  std::map<std::string, int> value_numbers_;
  std::map<std::vector<int>, int> map_numbers_;
  std::map<std::vector<int>, int> grid_numbers_;
};

}  // namespace pumice::detail::graph
