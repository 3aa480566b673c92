#include "network/graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include <pumice/views.hpp>

#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr int dims = 3;
constexpr std::size_t max_nodes = 16384;
constexpr std::int64_t max_taps = 4096;
/// The most for a stride, a padding or a dilation.
constexpr std::int64_t max_step = 1024;

/// One integer for all axes, or a list with one for each.
std::vector<int> read_per_axis(Members& members, std::string_view key, int lowest) {
  std::vector<int> values(dims, lowest);
  const Json* json = members.find(key);
  if (json == nullptr) return values;
  const auto* list = std::get_if<Json::Array>(&json->value);
  if (list != nullptr && list->size() != dims) {
    fail(ErrorKind::file, in_quotes(key), " has ", list->size(), " values; expected ", dims);
  }
  for (int axis = 0; axis < dims; ++axis) {
    const Json& value = list != nullptr ? (*list)[axis] : *json;
    values[axis] = static_cast<int>(value.integer(in_quotes(key), lowest, max_step));
  }
  return values;
}

sparse::OutputRule read_rule(Members& members) {
  const Json* json = members.find("rule");
  if (json == nullptr || json->text("'rule'") == "reached") return sparse::OutputRule::reached;
  if (json->text("'rule'") == "cells") return sparse::OutputRule::cells;
  fail(ErrorKind::file, "unknown rule ", in_quotes(json->text("'rule'")),
       "; expected 'reached' or 'cells'");
}

class GraphReader {
 public:
  GraphReader(NamedTensors tensors, std::int64_t input_channels) : tensors_(std::move(tensors)) {
    node_.name = "input";
    node_.channels = input_channels;
    finish_node();
  }

  void read_node(const Json& json) {
    const std::string number = "node " + std::to_string(graph_.nodes.size());
    Members members(json, number);
    node_.name = within(number, [&] { return members.at("name").name("'name'"); });
    within("node " + in_quotes(node_.name), [&] {
      if (node_numbers_.contains(node_.name)) fail(ErrorKind::file, "that name is already taken");
      read_op(members);
      members.refuse_unknown();
      finish_node();
    });
  }

  Graph finish(const Json::Array& outputs) {
    if (outputs.size() != 1) {
      fail(ErrorKind::file, "the graph has ", outputs.size(), " outputs; expected 1",
           outputs.empty() ? "" : may_be_newer);
    }
    graph_.output = within("the output", [&] { return find_node(outputs[0]); });
    if (const Node& output = graph_.nodes[graph_.output]; output.grid != 0) {
      fail(ErrorKind::file, "the output ", in_quotes(output.name),
           " is not on the input's voxels; each strided convolution needs its inverse");
    }
    if (!tensors_.empty()) {
      fail(ErrorKind::file, "tensor ", in_quotes(tensors_.begin()->first), " belongs to no node");
    }
    return std::move(graph_);
  }

 private:
  struct OpEntry {
    std::string_view name;
    NodeOp op;
    std::size_t fewest_inputs;
    std::size_t most_inputs;
    void (GraphReader::*read)(Members&);
  };

  void read_op(Members& members) {
    static constexpr std::array<OpEntry, 8> ops{{
        {"submanifold_conv", NodeOp::conv, 1, 1, &GraphReader::read_submanifold},
        {"strided_conv", NodeOp::conv, 1, 1, &GraphReader::read_strided},
        {"inverse_conv", NodeOp::conv, 1, 1, &GraphReader::read_inverse},
        {"linear", NodeOp::linear, 1, 1, &GraphReader::read_linear},
        {"batch_norm", NodeOp::batch_norm, 1, 1, &GraphReader::read_batch_norm},
        {"relu", NodeOp::relu, 1, 1, nullptr},
        {"add", NodeOp::add, 2, 2, &GraphReader::read_add},
        {"concatenate", NodeOp::concatenate, 1, max_nodes, &GraphReader::read_concatenate},
    }};
    const std::string& name = members.at("op").text("'op'");
    const auto* entry = std::ranges::find(ops, name, &OpEntry::name);
    if (entry == ops.end()) fail(ErrorKind::file, "unknown op ", in_quotes(name), may_be_newer);

    const Json::Array& inputs = members.at("inputs").array("'inputs'");
    if (inputs.size() < entry->fewest_inputs || inputs.size() > entry->most_inputs) {
      fail(ErrorKind::file, name, " has ", inputs.size(), " inputs; expected ",
           entry->fewest_inputs,
           entry->most_inputs > entry->fewest_inputs ? join_text(" to ", entry->most_inputs) : "");
    }
    for (const Json& source : inputs) {
      node_.inputs.push_back(find_node(source));
      check_same_grid(input(0), graph_.nodes[node_.inputs.back()]);
    }
    node_.op = entry->op;
    node_.grid = input(0).grid;
    node_.channels = input(0).channels;
    if (entry->read != nullptr) (this->*entry->read)(members);
  }

  void read_submanifold(Members& members) {
    MapSpec spec{.input_grid = node_.grid, .output_grid = node_.grid};
    spec.window.size = take_filter(dims);
    spec.window.dilation = read_per_axis(members, "dilation", 1);
    if (node_.weight->shape(0) == 1) {
      node_.op = NodeOp::linear;
    } else {
      use_map(spec);
    }
  }

  void read_strided(Members& members) {
    MapSpec spec{.kind = MapSpec::Kind::strided, .input_grid = node_.grid};
    spec.window = {take_filter(dims), read_per_axis(members, "stride", 1),
                   read_per_axis(members, "padding", 0), read_per_axis(members, "dilation", 1)};
    spec.rule = read_rule(members);
    // Under the cells rule the stride alone decides the outputs, so such layers can be added.
    std::vector<int> key = identity(spec);
    if (spec.rule == sparse::OutputRule::cells) {
      key = spec.window.stride;
      key.push_back(spec.input_grid);
    }
    const auto [grid, is_new] = grid_numbers_.emplace(key, graph_.grids);
    graph_.grids += is_new ? 1 : 0;
    spec.output_grid = grid->second;
    use_map(spec);
  }

  void read_inverse(Members& members) {
    const Node& forward = graph_.nodes[find_node(members.at("of"))];
    if (forward.map < 0 || graph_.maps[forward.map].kind != MapSpec::Kind::strided) {
      fail(ErrorKind::file, "'of' names ", in_quotes(forward.name), ", which is no strided_conv");
    }
    check_same_grid(input(0), forward);
    MapSpec spec = graph_.maps[forward.map];
    spec.kind = MapSpec::Kind::inverse;
    spec.forward = forward.map;
    std::swap(spec.input_grid, spec.output_grid);
    if (const std::vector<int> size = take_filter(dims); size != spec.window.size) {
      fail(ErrorKind::file, "the kernel size is ", Shape(size.begin(), size.end()), ", but ",
           in_quotes(forward.name), " has ",
           Shape(spec.window.size.begin(), spec.window.size.end()));
    }
    use_map(spec);
  }

  void read_linear(Members&) { take_filter(0); }

  void read_batch_norm(Members& members) {
    const Json* epsilon = members.find("epsilon");
    node_.epsilon = epsilon != nullptr ? epsilon->positive_number("'epsilon'") : 1e-5;
    node_.weight = take_per_channel("weight");
    node_.bias = take_per_channel("bias");
    node_.mean = take_per_channel("running_mean");
    node_.variance = take_per_channel("running_var");
    if (!node_.mean) fail_missing("running_mean");
    if (!node_.variance) fail_missing("running_var");
    if (std::ranges::min(node_.variance->to_vector<float>()) < 0) {
      fail(ErrorKind::file, "a running variance is negative");
    }
  }

  void read_add(Members&) {
    if (input(0).channels != input(1).channels) {
      fail(ErrorKind::file, "cannot add the ", input(0).channels, " channels of ",
           in_quotes(input(0).name), " to the ", input(1).channels, " of ",
           in_quotes(input(1).name));
    }
  }

  void read_concatenate(Members&) {
    node_.channels = 0;
    for (const int source : node_.inputs) node_.channels += graph_.nodes[source].channels;
  }

  /// Takes a weight with this many kernel axes, and its bias. Returns the kernel size.
  std::vector<int> take_filter(int kernel_axes) {
    const std::optional<Tensor> weight = take("weight");
    if (!weight) fail_missing("weight");
    const Shape& shape = weight->shape();
    if (shape.size() != kernel_axes + 2 || shape[kernel_axes] != node_.channels) {
      fail(ErrorKind::file, "the weight has shape ", shape, "; expected [",
           kernel_axes > 0 ? "kx, ky, kz, " : "", node_.channels, ", out], since ",
           in_quotes(input(0).name), " has ", node_.channels, " channels");
    }
    node_.weight = reshape(*weight, {-1, node_.channels, shape.back()});
    if (node_.weight->shape(0) > max_taps) {
      fail(ErrorKind::file, "the kernel has ", node_.weight->shape(0), " taps; the limit is ",
           max_taps);
    }
    node_.channels = shape.back();
    node_.bias = take_per_channel("bias");
    return {shape.begin(), shape.begin() + kernel_axes};
  }

  std::optional<Tensor> take_per_channel(std::string_view role) {
    std::optional<Tensor> tensor = take(role);
    if (tensor && tensor->shape() != Shape{node_.channels}) {
      fail(ErrorKind::file, "the ", role, " has shape ", tensor->shape(), "; expected ",
           Shape{node_.channels});
    }
    return tensor;
  }

  std::optional<Tensor> take(std::string_view role) {
    const auto entry = tensors_.extract(tensor_name(role));
    if (entry.empty()) return std::nullopt;
    if (!is_within(entry.mapped(), std::numeric_limits<float>::max())) {
      fail(ErrorKind::file, "the ", role, " holds a NaN or an infinity");
    }
    return entry.mapped();
  }

  std::string tensor_name(std::string_view role) const {
    return node_.name + '.' + std::string(role);
  }

  [[noreturn]] void fail_missing(std::string_view role) const {
    fail(ErrorKind::file, "tensor ", in_quotes(tensor_name(role)), " is missing");
  }

  static std::vector<int> identity(const MapSpec& spec) {
    std::vector<int> key{static_cast<int>(spec.kind), spec.input_grid, static_cast<int>(spec.rule),
                         spec.forward};
    const sparse::Window& window = spec.window;
    for (const auto* list : {&window.size, &window.stride, &window.padding, &window.dilation}) {
      for (const int value : *list) key.push_back(value);
    }
    return key;
  }

  void use_map(const MapSpec& spec) {
    const auto [map, is_new] = map_numbers_.emplace(identity(spec), std::ssize(graph_.maps));
    if (is_new) graph_.maps.push_back(spec);
    node_.map = map->second;
    node_.grid = spec.output_grid;
  }

  static void check_same_grid(const Node& a, const Node& b) {
    if (a.grid != b.grid) {
      fail(ErrorKind::file, in_quotes(a.name), " and ", in_quotes(b.name),
           " are on different voxels");
    }
  }

  int find_node(const Json& reference) const {
    const std::string& name = reference.text("a reference to a node");
    const auto found = node_numbers_.find(name);
    if (found == node_numbers_.end()) {
      fail(ErrorKind::file, in_quotes(name),
           " is not an earlier node; nodes must be in order, with no cycle");
    }
    return found->second;
  }

  const Node& input(int position) const { return graph_.nodes[node_.inputs[position]]; }

  void finish_node() {
    if (node_.channels > max_channels) {
      fail(ErrorKind::file, "it has ", node_.channels, " channels; the limit is ", max_channels);
    }
    if (node_.weight) graph_.parameter_count += node_.weight->size();
    if (node_.bias) graph_.parameter_count += node_.bias->size();
    node_numbers_.emplace(node_.name, std::ssize(graph_.nodes));
    graph_.nodes.push_back(std::exchange(node_, {}));
  }

  NamedTensors tensors_;
  Graph graph_;
  /// The one being read.
  Node node_;
  std::map<std::string, int> node_numbers_;
  std::map<std::vector<int>, int> map_numbers_;
  std::map<std::vector<int>, int> grid_numbers_;
};

}  // namespace

Graph parse_graph(const Json& json, NamedTensors tensors, std::int64_t input_channels) {
  Members members(json, "the graph");
  const Json::Array* nodes = nullptr;
  const Json::Array* outputs = nullptr;
  within("the graph", [&] {
    nodes = &members.at("nodes").array("'nodes'");
    outputs = &members.at("outputs").array("'outputs'");
    members.refuse_unknown();
  });
  if (nodes->size() > max_nodes) {
    fail(ErrorKind::file, "the graph has ", nodes->size(), " nodes; the limit is ", max_nodes);
  }
  GraphReader reader(std::move(tensors), input_channels);
  for (const Json& node : *nodes) reader.read_node(node);
  return reader.finish(*outputs);
}

bool is_within(const Tensor& values, float limit) {
  const Tensor floats = values.astype(DType::float32).contiguous();
  const float* data = floats.data<float>();
  int all = 1;
  for (std::int64_t i = 0; i < floats.size(); ++i) all &= std::abs(data[i]) <= limit ? 1 : 0;
  return all != 0;
}

}  // namespace pumice::detail
