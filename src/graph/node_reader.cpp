#include "graph/node_reader.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include <nlohmann/json.hpp>

#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

constexpr std::size_t max_nodes = 16384;
constexpr std::size_t max_outputs = 256;
/// The most that a file may have for a pool's size, a stride, a padding or a dilation.
constexpr std::int64_t max_stored_step = 1024;

bool is_order(const Type& type) {
  return type.rows == Rows::voxels && type.dtype == DType::int32 && type.channels == 0;
}

void refuse_order(const Value& value) {
  if (!is_order(value.type)) return;
  fail(ErrorKind::file, in_quotes(value.name), " is an order of voxels; expected features");
}

}  // namespace

NodeReader::NodeReader(Graph graph, const std::vector<Value>& inputs, Parameters parameters)
    : graph_(std::move(graph)), parameters_(std::move(parameters)) {
  graph_.inputs = graph_.grids = static_cast<int>(inputs.size());
  for (const Value& input : inputs) add_value(input.name, input.type, -1);
}

void NodeReader::read_node(const Json& json) {
  const std::string number = "node " + std::to_string(graph_.nodes.size() + 1);
  attributes_.emplace(json, number);
  node_.name = within(number, [&] { return as_name(attributes_->at("name"), "'name'"); });
  within(graph_.is_stored ? "node " + in_quotes(node_.name) : node_.name, [&] {
    const std::string& op = as_text(attributes_->at("op"), "'op'");
    const OpDefinition* definition = find_op(op);
    if (definition == nullptr || (graph_.is_stored && !definition->is_in_files)) {
      fail(ErrorKind::file, "unknown op ", in_quotes(op), may_be_newer);
    }
    const std::vector<Json>& inputs = as_list(attributes_->at("inputs"), "'inputs'");
    const bool takes_any = definition->inputs == OpDefinition::any_count;
    if (takes_any ? inputs.empty() : std::ssize(inputs) != definition->inputs) {
      fail(ErrorKind::file, op, " has ", inputs.size(), " inputs; expected ",
           takes_any ? "at least 1" : std::to_string(definition->inputs));
    }
    for (const Json& source : inputs) node_.inputs.push_back(find_value(source).id);
    if (graph_.is_stored) refuse_order(input());
    orders_.clear();
    node_.op = definition->make(*this);
    for (int position = 1; graph_.is_stored && position < input_count(); ++position) {
      if (std::ranges::count(orders_, position) == 0) refuse_order(input(position));
    }
    attributes_->refuse_unknown();
    if (node_.outputs.empty() || (node_.op->reach() == Reach::row && node_.map >= 0) ||
        (node_.op->reach() == Reach::window && node_.map < 0)) {
      fail(ErrorKind::value, "the op ", op, " declares no output, or a reach unlike its map's");
    }
  });
  graph_.nodes.push_back(std::exchange(node_, {}));
}

void NodeReader::read_output(const Json& json) {
  GraphOutput output;
  if (json.is_object()) {
    Attributes entry(json, "it");
    output = {as_name(entry.at("name"), "'name'"), find_value(entry.at("node")).id,
              entry.flag("channels_first")};
    if (entry.find("channels_first")) check_rows(graph_.values[output.value], Rows::dense);
    entry.refuse_unknown();
  } else {
    output = {find_value(json).name, find_value(json).id};
  }
  if (graph_.is_stored) refuse_order(graph_.values[output.value]);
  if (std::ranges::count(graph_.outputs, output.name, &GraphOutput::name) > 0) {
    fail(ErrorKind::file, "the name ", in_quotes(output.name), " is already taken");
  }
  if (const Type& type = graph_.type_of(output.value); type.grid == 0) {
    if (graph_.score_channels == 0) graph_.class_channels = type.channels;
    graph_.score_channels += type.channels;
  }
  graph_.outputs.push_back(std::move(output));
}

void NodeReader::add_value(std::string name, const Type& type, int node) {
  if (graph_.is_stored && type.channels > max_stored_channels) {
    fail(ErrorKind::file, "it has ", type.channels, " channels; the limit is ",
         max_stored_channels);
  }
  const auto id = static_cast<int>(graph_.values.size());
  if (!value_numbers_.emplace(name, id).second) fail(ErrorKind::file, "that name is already taken");
  graph_.values.push_back({std::move(name), type, id, node});
}

void NodeReader::add_output(const Type& type) {
  const std::size_t position = node_.outputs.size();
  node_.outputs.push_back(static_cast<int>(graph_.values.size()));
  add_value(position == 0 ? node_.name : join_text(node_.name, ':', position), type,
            static_cast<int>(graph_.nodes.size()));
}

const Value& NodeReader::find_value(const Json& reference) const {
  const std::string& name = as_text(reference, "a reference to a node");
  const auto found = value_numbers_.find(name);
  if (found == value_numbers_.end()) {
    fail(ErrorKind::file, in_quotes(name),
         " is not an earlier node; nodes must be in order, with no cycle");
  }
  return graph_.values[found->second];
}

const Value& NodeReader::input(int position, Rows rows) const {
  check_rows(input(position), rows);
  return input(position);
}

const Value& NodeReader::order(int position) {
  const Value& value = input(position);
  if (!is_order(value.type)) {
    fail(ErrorKind::file, in_quotes(value.name), " is not an order of voxels");
  }
  check_same_grid(input(), value);
  orders_.push_back(position);
  return value;
}

void NodeReader::check_rows(const Value& value, Rows rows) {
  constexpr std::array names{"on voxels", "a row for each batch", "dense", "on points", "boxes"};
  if (value.type.rows == rows) return;
  fail(ErrorKind::file, in_quotes(value.name), " is ", names.at(static_cast<int>(value.type.rows)),
       "; expected a value that is ", names.at(static_cast<int>(rows)));
}

void NodeReader::check_same_grid(const Value& a, const Value& b) {
  if (a.type.grid == b.type.grid) return;
  fail(ErrorKind::file, in_quotes(a.name), " and ", in_quotes(b.name), " are on different voxels");
}

std::optional<Parameter> NodeReader::find_parameter(std::string_view role, const Shape& shape) {
  const auto entry = parameters_.extract(join_text(node_.name, '.', role));
  if (entry.empty()) return std::nullopt;
  const Parameter& found = entry.mapped();
  if (!shape.empty() && found.shape != shape) {
    fail(ErrorKind::file, "the ", role, " has the shape ", found.shape, "; expected ", shape);
  }
  if (!found.stored) {
    node_.parameters.push_back(found.position);
  } else if (!is_within(*found.stored, std::numeric_limits<float>::max())) {
    fail(ErrorKind::file, "the ", role, " holds a NaN or an infinity");
  } else if (role == "weight" || role == "bias") {
    graph_.parameter_count += found.stored->size();
  }
  return found;
}

Parameter NodeReader::parameter(std::string_view role, const Shape& shape) {
  if (const std::optional<Parameter> found = find_parameter(role, shape)) return *found;
  fail(ErrorKind::file, "tensor ", in_quotes(join_text(node_.name, '.', role)), " is missing");
}

std::vector<int> NodeReader::read_per_axis(std::string_view key, int lowest,
                                           std::optional<int> axes) {
  const int dims = axes.value_or(graph_.dims);
  std::vector<int> values(dims, lowest);
  const Json* json = attributes_->find(key);
  if (json == nullptr) return values;
  if (json->is_array() && json->size() != values.size()) {
    fail(ErrorKind::file, in_quotes(key), " has ", json->size(), " values; expected ", dims);
  }
  const std::int64_t highest = graph_.is_stored ? max_stored_step : std::numeric_limits<int>::max();
  for (int axis = 0; axis < dims; ++axis) {
    const Json& value = json->is_array() ? (*json)[axis] : *json;
    values[axis] = static_cast<int>(as_integer(value, in_quotes(key), lowest, highest));
  }
  return values;
}

MapSpec NodeReader::read_window(MapKind kind, std::vector<int> size) {
  MapSpec spec{kind, {.size = std::move(size), .dilation = read_per_axis("dilation", 1)}};
  if (kind == MapKind::submanifold) return spec;
  spec.window.stride = read_per_axis("stride", 1);
  spec.window.padding = read_per_axis("padding", 0);
  const bool has_rule = kind == MapKind::strided && attributes_->find("onto") == nullptr;
  if (has_rule && attributes_->choice("rule", {"reached", "cells"}) == 1) {
    spec.kind = MapKind::strided_cells;
  }
  return spec;
}

std::vector<int> NodeReader::read_taps(const std::vector<int>& size) {
  const Json* json = attributes_->find("taps");
  if (json == nullptr) return {};
  const std::vector<Json>& listed = as_list(*json, "'taps'");
  if (listed.empty() || listed.size() > max_taps) {
    fail(ErrorKind::file, "'taps' has ", listed.size(), " values; expected 1 to ", max_taps);
  }
  std::int64_t all = 1;
  for (const int length : size) all = std::min<std::int64_t>(all * length, max_taps);
  std::vector<int> taps;
  taps.reserve(listed.size());
  for (const Json& tap : listed) {
    taps.push_back(static_cast<int>(as_integer(tap, "a tap", 0, all - 1)));
  }
  return taps;
}

int NodeReader::add_map(GraphMap map) {
  const sparse::Window& window = map.spec.window;
  double taps = 1;
  for (const int size : window.size) taps *= size;
  if (taps > max_taps) {
    fail(ErrorKind::file, "the kernel has ", taps, " taps; the limit is ", max_taps);
  }
  std::vector<int> key{
      static_cast<int>(map.spec.kind), map.input_grid, map.output_grid, map.is_onto, map.reverses,
      map.spec.first_axis_fastest};
  for (const auto* list : {&window.size, &window.stride, &window.padding, &window.dilation}) {
    for (const int value : *list) key.push_back(value);
  }
  key.insert(key.end(), map.spec.taps.begin(), map.spec.taps.end());
  const auto [number, is_new] = map_numbers_.emplace(std::move(key), std::ssize(graph_.maps));
  if (!is_new) return number->second;
  if (map.output_grid < 0) {
    // Under the cells rule the stride alone decides the outputs, so a second window reuses them.
    std::vector<int> shared;
    if (map.spec.kind == MapKind::strided_cells) (shared = window.stride).push_back(map.input_grid);
    const int next_grid = graph_.grids;
    map.output_grid = on_new_grid(Rows::voxels, std::move(shared)).grid;
    map.is_onto = map.output_grid < next_grid;
  }
  graph_.maps.push_back(std::move(map));
  return number->second;
}

Type NodeReader::use_map(GraphMap map, const Value* onto) {
  Type type = input(0, Rows::voxels).type;
  map.input_grid = type.grid;
  if (map.spec.kind == MapKind::submanifold) map.output_grid = type.grid;
  if (onto != nullptr) {
    map.output_grid = use_voxels(*onto).grid;
    map.is_onto = true;
  }
  node_.map = add_map(std::move(map));
  type.grid = graph_.maps[node_.map].output_grid;
  return type;
}

Type NodeReader::use_window(MapKind kind, std::vector<int> size) {
  const bool is_onto = kind != MapKind::submanifold && attributes_->find("onto") != nullptr;
  MapSpec spec = read_window(kind, std::move(size));
  spec.first_axis_fastest = live_flag("first_axis_fastest");
  spec.taps = read_taps(spec.window.size);
  return use_map({std::move(spec)}, is_onto ? &named_by("onto") : nullptr);
}

Type NodeReader::use_voxels(const Value& onto) {
  check_rows(onto, Rows::voxels);
  node_.onto = onto.id;
  return {Rows::voxels, onto.type.grid, input().type.channels, input().type.dtype};
}

Type NodeReader::use_inverse(const std::vector<int>& size) {
  const auto reverse = [&](int map, const Value& source) {
    return use_map({.spec = graph_.maps[map].spec, .reverses = map}, &source);
  };
  // In a live graph, the layer to undo may have run before it, and is described instead of named.
  if (!graph_.is_stored && attributes_->find("undoes") != nullptr) {
    const bool is_strided = attributes_->choice("undoes", {"strided", "transposed"}) == 0;
    const Value& source = named_by("from");
    const MapSpec spec = read_window(is_strided ? MapKind::strided : MapKind::transposed, size);
    return reverse(add_map({spec, source.type.grid, input().type.grid}), source);
  }
  const Value& forward = named_by("of");
  if (forward.node < 0 || graph_.nodes[forward.node].map < 0) {
    fail(ErrorKind::file, "'of' names ", in_quotes(forward.name),
         ", which is no convolution or pool with a window");
  }
  check_same_grid(input(), forward);
  const Node& node = graph_.nodes[forward.node];
  if (!graph_.maps[node.map].spec.taps.empty()) {
    fail(ErrorKind::file, in_quotes(forward.name), " has 'taps', so undo it with 'onto', not 'of'");
  }
  if (const std::vector<int>& other = graph_.maps[node.map].spec.window.size; size != other) {
    fail(ErrorKind::file, "the kernel size is ", Shape(size.begin(), size.end()), ", but ",
         in_quotes(forward.name), " has ", Shape(other.begin(), other.end()));
  }
  return reverse(node.map, graph_.values[node.inputs[0]]);
}

Type NodeReader::on_new_grid(Rows rows, std::vector<int> key) {
  int grid = graph_.grids;
  if (!key.empty()) {
    key.push_back(static_cast<int>(rows));
    grid = grid_numbers_.emplace(std::move(key), grid).first->second;
  }
  graph_.grids = std::max(graph_.grids, grid + 1);
  return {rows, grid, input().type.channels};
}

Graph read_graph(Graph graph, const std::vector<Value>& inputs, const Json& json,
                 Parameters parameters) {
  Attributes parts(json, "the graph");
  const auto list = [&](std::string_view key) {
    return within("the graph", [&] { return &as_list(parts.at(key), in_quotes(key)); });
  };
  const std::vector<Json>& nodes = *list("nodes");
  const std::vector<Json>& outputs = *list("outputs");
  within("the graph", [&] { parts.refuse_unknown(); });
  if (nodes.size() > max_nodes) {
    fail(ErrorKind::file, "the graph has ", nodes.size(), " nodes; the limit is ", max_nodes);
  }
  if (outputs.empty() || outputs.size() > max_outputs) {
    fail(ErrorKind::file, "the graph has ", outputs.size(), " outputs; expected 1 to ",
         max_outputs);
  }
  NodeReader reader(std::move(graph), inputs, std::move(parameters));
  for (const Json& node : nodes) reader.read_node(node);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    within("output " + std::to_string(i + 1), [&] { reader.read_output(outputs[i]); });
  }
  if (!reader.parameters_.empty()) {
    fail(ErrorKind::file, "tensor ", in_quotes(reader.parameters_.begin()->first),
         " belongs to no node");
  }
  return std::move(reader.graph_);
}

bool is_within(const Tensor& values, float limit) {
  const Tensor floats = values.astype(DType::float32).contiguous();
  const float* data = floats.data<float>();
  int all = 1;
  for (std::int64_t i = 0; i < floats.size(); ++i) all &= std::abs(data[i]) <= limit ? 1 : 0;
  return all != 0;
}

}  // namespace pumice::detail::graph
