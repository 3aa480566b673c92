#include "graph/graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include <pumice/views.hpp>

#include "graph/graph_reader.hpp"
#include "io/text.hpp"
#include "sparse/limits.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t max_outputs = 256;
/// The most for a pool's size, a stride, a padding or a dilation.
constexpr std::int64_t max_step = 1024;

}  // namespace

GraphReader::GraphReader(NamedTensors tensors, int dims, std::int64_t input_channels)
    : tensors_(std::move(tensors)) {
  graph_.dims = dims;
  node_.name = "input";
  node_.channels = input_channels;
  finish_node();
}

void GraphReader::read_node(const Json& json) {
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

Graph GraphReader::finish(const Json::Array& outputs) {
  if (outputs.empty() || outputs.size() > max_outputs) {
    fail(ErrorKind::file, "the graph has ", outputs.size(), " outputs; expected 1 to ",
         max_outputs);
  }
  for (const Json& output : outputs) {
    within("output " + std::to_string(graph_.outputs.size() + 1), [&] { read_output(output); });
  }
  if (!tensors_.empty()) {
    fail(ErrorKind::file, "tensor ", in_quotes(tensors_.begin()->first), " belongs to no node");
  }
  return std::move(graph_);
}

void GraphReader::read_inputs(Members& members, std::string_view op, std::size_t count) {
  const Json::Array& inputs = members.at("inputs").array("'inputs'");
  if (count > 0 ? inputs.size() != count : inputs.empty()) {
    fail(ErrorKind::file, op, " has ", inputs.size(), " inputs; expected ",
         count > 0 ? std::to_string(count) : "at least 1");
  }
  for (const Json& source : inputs) node_.inputs.push_back(find_node(source));
  node_.grid = input(0).grid;
  node_.channels = input(0).channels;
}

void GraphReader::read_output(const Json& json) {
  GraphOutput output;
  if (std::holds_alternative<Json::Object>(json.value)) {
    Members members(json, "it");
    output = {members.at("name").name("'name'"), find_node(members.at("node"))};
    if (const Json* layout = members.find("channels_first")) {
      output.channels_first = layout->boolean("'channels_first'");
      check_grid_kind(graph_.nodes[output.node], GridKind::dense);
    }
    members.refuse_unknown();
  } else {
    output.node = find_node(json);
    output.name = graph_.nodes[output.node].name;
  }
  if (std::ranges::count(graph_.outputs, output.name, &GraphOutput::name) > 0) {
    fail(ErrorKind::file, "the name ", in_quotes(output.name), " is already taken");
  }
  if (const Node& node = graph_.nodes[output.node]; node.grid == 0) {
    if (graph_.score_channels == 0) graph_.class_channels = node.channels;
    graph_.score_channels += node.channels;
  }
  graph_.outputs.push_back(std::move(output));
}

void GraphReader::finish_node() {
  if (node_.channels > max_node_channels) {
    fail(ErrorKind::file, "it has ", node_.channels, " channels; the limit is ", max_node_channels);
  }
  if (node_.weight) graph_.parameter_count += node_.weight->size();
  if (node_.bias) graph_.parameter_count += node_.bias->size();
  node_numbers_.emplace(node_.name, std::ssize(graph_.nodes));
  graph_.nodes.push_back(std::exchange(node_, {}));
}

std::vector<int> GraphReader::read_per_axis(Members& members, std::string_view key,
                                            int lowest) const {
  std::vector<int> values(graph_.dims, lowest);
  const Json* json = members.find(key);
  if (json == nullptr) return values;
  const auto* list = std::get_if<Json::Array>(&json->value);
  if (list != nullptr && list->size() != values.size()) {
    fail(ErrorKind::file, in_quotes(key), " has ", list->size(), " values; expected ", graph_.dims);
  }
  for (int axis = 0; axis < graph_.dims; ++axis) {
    const Json& value = list != nullptr ? (*list)[axis] : *json;
    values[axis] = static_cast<int>(value.integer(in_quotes(key), lowest, max_step));
  }
  return values;
}

std::vector<int> GraphReader::take_filter(Members& members, int kernel_axes) {
  if (const Json* groups = members.find("groups")) {
    node_.groups = static_cast<int>(groups->integer("'groups'", 1, max_node_channels));
  }
  const std::optional<Tensor> weight = take("weight");
  if (!weight) fail_missing("weight");
  const Shape& shape = weight->shape();
  const std::int64_t inputs = node_.channels / node_.groups;
  if (shape.size() != kernel_axes + 2 || shape[kernel_axes] != inputs) {
    fail(ErrorKind::file, "the weight has shape ", shape, "; expected ", kernel_axes,
         " kernel sizes and then [", inputs, ", out], since ", in_quotes(input(0).name), " has ",
         node_.channels, " channels");
  }
  if (node_.channels % node_.groups != 0 || shape.back() % node_.groups != 0) {
    fail(ErrorKind::file, node_.groups, " groups do not divide both ", node_.channels, " and ",
         shape.back(), " channels");
  }
  node_.weight = reshape(*weight, {-1, inputs, shape.back()});
  node_.channels = shape.back();
  node_.bias = take_per_channel("bias");
  return {shape.begin(), shape.begin() + kernel_axes};
}

std::optional<Tensor> GraphReader::take_per_channel(std::string_view role) {
  std::optional<Tensor> tensor = take(role);
  if (tensor && tensor->shape() != Shape{node_.channels}) {
    fail(ErrorKind::file, "the ", role, " has shape ", tensor->shape(), "; expected ",
         Shape{node_.channels});
  }
  return tensor;
}

std::optional<Tensor> GraphReader::take(std::string_view role) {
  const auto entry = tensors_.extract(join_text(node_.name, '.', role));
  if (entry.empty()) return std::nullopt;
  if (!is_within(entry.mapped(), std::numeric_limits<float>::max())) {
    fail(ErrorKind::file, "the ", role, " holds a NaN or an infinity");
  }
  return entry.mapped();
}

void GraphReader::fail_missing(std::string_view role) const {
  fail(ErrorKind::file, "tensor ", in_quotes(join_text(node_.name, '.', role)), " is missing");
}

std::vector<int> GraphReader::identity(const MapSpec& spec) {
  std::vector<int> key{static_cast<int>(spec.kind), spec.input_grid, spec.output_grid,
                       static_cast<int>(spec.rule), spec.forward};
  const sparse::Window& window = spec.window;
  for (const auto* list : {&window.size, &window.stride, &window.padding, &window.dilation}) {
    for (const int value : *list) key.push_back(value);
  }
  return key;
}

void GraphReader::use_map(const MapSpec& spec) {
  check_grid_kind(input(0), GridKind::voxels);
  std::int64_t taps = 1;
  for (const int size : spec.window.size) taps *= size;
  if (taps > max_taps) {
    fail(ErrorKind::file, "the kernel has ", taps, " taps; the limit is ", max_taps);
  }
  const auto [map, is_new] = map_numbers_.emplace(identity(spec), std::ssize(graph_.maps));
  if (is_new) graph_.maps.push_back(spec);
  node_.map = map->second;
  node_.grid = spec.output_grid;
}

int GraphReader::new_grid(GridKind kind) {
  graph_.grids.push_back(kind);
  return static_cast<int>(graph_.grids.size()) - 1;
}

int GraphReader::shared_grid(std::vector<int> key, GridKind kind) {
  const auto [grid, is_new] = grid_numbers_.emplace(std::move(key), 0);
  if (is_new) grid->second = new_grid(kind);
  return grid->second;
}

void GraphReader::check_grid_kind(const Node& node, GridKind kind) const {
  constexpr std::array<std::string_view, 3> names{"on voxels", "a row for each batch", "dense"};
  if (const GridKind actual = graph_.grids[node.grid]; actual != kind) {
    fail(ErrorKind::file, in_quotes(node.name), " is ", names[static_cast<int>(actual)],
         "; expected a value that is ", names[static_cast<int>(kind)]);
  }
}

void GraphReader::check_same_grid(const Node& a, const Node& b) {
  if (a.grid != b.grid) {
    fail(ErrorKind::file, in_quotes(a.name), " and ", in_quotes(b.name),
         " are on different voxels");
  }
}

int GraphReader::find_node(const Json& reference) const {
  const std::string& name = reference.text("a reference to a node");
  const auto found = node_numbers_.find(name);
  if (found == node_numbers_.end()) {
    fail(ErrorKind::file, in_quotes(name),
         " is not an earlier node; nodes must be in order, with no cycle");
  }
  return found->second;
}

Graph parse_graph(const Json& json, NamedTensors tensors, int dims, std::int64_t input_channels) {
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
  GraphReader reader(std::move(tensors), dims, input_channels);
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
