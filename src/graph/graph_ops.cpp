// The ops of a model file: their attributes, their tensors, and the rows and channels they give.

#include <algorithm>
#include <array>
#include <limits>

#include "graph/graph_reader.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using Kind = MapSpec::Kind;

struct ActivationEntry {
  std::string_view name;
  Activation::Kind kind;
};

constexpr auto activations = std::to_array<ActivationEntry>({
    {"relu", Activation::Kind::relu},
    {"leaky_relu", Activation::Kind::leaky_relu},
    {"elu", Activation::Kind::elu},
    {"clip", Activation::Kind::clip},
    {"gelu", Activation::Kind::gelu},
    {"gelu_tanh", Activation::Kind::gelu_tanh},
    {"silu", Activation::Kind::silu},
    {"mish", Activation::Kind::mish},
    {"softplus", Activation::Kind::softplus},
    {"sigmoid", Activation::Kind::sigmoid},
    {"hard_sigmoid", Activation::Kind::hard_sigmoid},
    {"hard_swish", Activation::Kind::hard_swish},
    {"tanh", Activation::Kind::tanh},
    {"exp", Activation::Kind::exp},
});

/// The first entry of a shared grid's key, apart from a map's, which starts with its kind.
enum GridKey : std::int8_t { cells_key = -1, batches_key = -2, dense_key = -3 };

sparse::OutputRule read_rule(Members& members) {
  const Json* json = members.find("rule");
  if (json == nullptr || json->text("'rule'") == "reached") return sparse::OutputRule::reached;
  if (json->text("'rule'") == "cells") return sparse::OutputRule::cells;
  fail(ErrorKind::file, "unknown rule ", in_quotes(json->text("'rule'")),
       "; expected 'reached' or 'cells'");
}

double read_epsilon(Members& members, double otherwise) {
  const Json* json = members.find("epsilon");
  return json != nullptr ? json->positive_number("'epsilon'") : otherwise;
}

float read_float(Members& members, std::string_view key, float otherwise) {
  const Json* json = members.find(key);
  return json != nullptr ? json->float_number(in_quotes(key)) : otherwise;
}

}  // namespace

void GraphReader::read_op(Members& members) {
  static constexpr auto ops = std::to_array<OpEntry>({
      {"submanifold_conv", NodeOp::conv, 1, &GraphReader::read_submanifold},
      {"strided_conv", NodeOp::conv, 1, &GraphReader::read_strided},
      {"transposed_conv", NodeOp::conv, 1, &GraphReader::read_transposed},
      {"inverse_conv", NodeOp::conv, 1, &GraphReader::read_inverse},
      {"linear", NodeOp::linear, 1, &GraphReader::read_linear},
      {"max_pool", NodeOp::max_pool, 1, &GraphReader::read_pool},
      {"average_pool", NodeOp::average_pool, 1, &GraphReader::read_pool},
      {"global_max_pool", NodeOp::global_max_pool, 1, &GraphReader::read_global_pool},
      {"global_average_pool", NodeOp::global_average_pool, 1, &GraphReader::read_global_pool},
      {"affine", NodeOp::channels, 1, &GraphReader::read_affine},
      {"batch_norm", NodeOp::channels, 1, &GraphReader::read_batch_norm},
      {"layer_norm", NodeOp::channels, 1, &GraphReader::read_layer_norm},
      {"normalize", NodeOp::channels, 1, &GraphReader::read_normalize},
      {"softmax", NodeOp::channels, 1, &GraphReader::read_softmax},
      {"log_softmax", NodeOp::channels, 1, &GraphReader::read_log_softmax},
      {"add", NodeOp::add, 2, &GraphReader::read_add},
      {"multiply", NodeOp::multiply, 2, &GraphReader::read_multiply},
      {"concatenate", NodeOp::concatenate, 0, &GraphReader::read_concatenate},
      {"columns", NodeOp::columns, 1, &GraphReader::read_columns},
      {"prune", NodeOp::prune, 2, &GraphReader::read_prune},
      {"to_dense", NodeOp::to_dense, 1, &GraphReader::read_to_dense},
      {"from_dense", NodeOp::from_dense, 1, &GraphReader::read_from_dense},
  });
  const std::string& name = members.at("op").text("'op'");
  if (const auto* entry = std::ranges::find(ops, name, &OpEntry::name); entry != ops.end()) {
    read_inputs(members, name, entry->inputs);
    node_.op = entry->op;
    return (this->*entry->read)(members);
  }
  const auto* entry = std::ranges::find(activations, name, &ActivationEntry::name);
  if (entry == activations.end()) {
    fail(ErrorKind::file, "unknown op ", in_quotes(name), may_be_newer);
  }
  read_inputs(members, name, 1);
  read_activation(members, entry->kind);
}

void GraphReader::read_submanifold(Members& members) {
  MapSpec spec{.input_grid = node_.grid, .output_grid = node_.grid};
  spec.window.size = take_filter(members, graph_.dims);
  spec.window.dilation = read_per_axis(members, "dilation", 1);
  if (node_.weight->shape(0) == 1) {
    node_.op = NodeOp::linear;
  } else {
    use_map(spec);
  }
}

void GraphReader::read_window_map(Members& members, Kind kind, std::vector<int> size) {
  MapSpec spec{.kind = kind, .input_grid = node_.grid};
  spec.window = {std::move(size), read_per_axis(members, "stride", 1),
                 read_per_axis(members, "padding", 0), read_per_axis(members, "dilation", 1)};
  if (const Json* onto = members.find("onto")) {
    node_.onto = find_node(*onto);
    const Node& target = graph_.nodes[node_.onto];
    check_grid_kind(target, GridKind::voxels);
    spec.kind = kind == Kind::strided ? Kind::strided_onto : Kind::transposed_onto;
    spec.output_grid = target.grid;
    return use_map(spec);
  }
  if (kind == Kind::strided) spec.rule = read_rule(members);
  std::vector<int> key = identity(spec);
  // Under the cells rule the stride alone decides the outputs.
  if (spec.rule == sparse::OutputRule::cells) {
    key = {cells_key, spec.input_grid};
    key.insert(key.end(), spec.window.stride.begin(), spec.window.stride.end());
  }
  spec.output_grid = shared_grid(std::move(key), GridKind::voxels);
  use_map(spec);
}

void GraphReader::read_strided(Members& members) {
  read_window_map(members, Kind::strided, take_filter(members, graph_.dims));
}

void GraphReader::read_transposed(Members& members) {
  read_window_map(members, Kind::transposed, take_filter(members, graph_.dims));
}

void GraphReader::read_inverse(Members& members) {
  const Node& forward = graph_.nodes[find_node(members.at("of"))];
  if (forward.map < 0) {
    fail(ErrorKind::file, "'of' names ", in_quotes(forward.name),
         ", which is no convolution or pool with a window");
  }
  check_same_grid(input(0), forward);
  node_.onto = forward.inputs[0];
  MapSpec spec = graph_.maps[forward.map];
  spec.kind = Kind::inverse;
  spec.forward = forward.map;
  std::swap(spec.input_grid, spec.output_grid);
  if (const std::vector<int> size = take_filter(members, graph_.dims); size != spec.window.size) {
    fail(ErrorKind::file, "the kernel size is ", Shape(size.begin(), size.end()), ", but ",
         in_quotes(forward.name), " has ", Shape(spec.window.size.begin(), spec.window.size.end()));
  }
  use_map(spec);
}

void GraphReader::read_linear(Members& members) { take_filter(members, 0); }

void GraphReader::read_pool(Members& members) {
  members.at("size");
  read_window_map(members, Kind::strided, read_per_axis(members, "size", 1));
}

void GraphReader::read_global_pool(Members& /*members*/) {
  check_grid_kind(input(0), GridKind::voxels);
  node_.grid = shared_grid({batches_key}, GridKind::batches);
}

void GraphReader::read_affine(Members& /*members*/) {
  node_.weight = take_per_channel("weight");
  node_.bias = take_per_channel("bias");
}

void GraphReader::read_batch_norm(Members& members) {
  read_affine(members);
  node_.epsilon = read_epsilon(members, 1e-5);
  node_.mean = take_per_channel("running_mean");
  node_.variance = take_per_channel("running_var");
  if (!node_.mean) fail_missing("running_mean");
  if (!node_.variance) fail_missing("running_var");
  if (std::ranges::min(node_.variance->to_vector<float>()) < 0) {
    fail(ErrorKind::file, "a running variance is negative");
  }
}

void GraphReader::read_layer_norm(Members& members) {
  read_affine(members);
  node_.norm = RowNorm::standardize;
  node_.epsilon = read_epsilon(members, 1e-5);
}

void GraphReader::read_normalize(Members& members) {
  node_.norm = RowNorm::unit_length;
  node_.epsilon = read_epsilon(members, 1e-12);
}

void GraphReader::read_softmax(Members& members) {
  read_log_softmax(members);
  node_.activation.kind = Activation::Kind::exp;
}

void GraphReader::read_log_softmax(Members& /*members*/) { node_.norm = RowNorm::log_softmax; }

void GraphReader::read_activation(Members& members, Activation::Kind kind) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Activation& activation = node_.activation;
  node_.op = NodeOp::channels;
  activation.kind = kind;
  if (kind == Activation::Kind::leaky_relu) activation.slope = read_float(members, "slope", 0.01F);
  if (kind == Activation::Kind::elu) activation.slope = read_float(members, "alpha", 1);
  if (kind != Activation::Kind::clip) return;
  activation.low = read_float(members, "min", -infinity);
  activation.high = read_float(members, "max", infinity);
  if (activation.low > activation.high) fail(ErrorKind::file, "'min' is greater than 'max'");
}

void GraphReader::read_add(Members& /*members*/) {
  if (input(0).channels != input(1).channels) {
    fail(ErrorKind::file, "cannot add the ", input(0).channels, " channels of ",
         in_quotes(input(0).name), " to the ", input(1).channels, " of ", in_quotes(input(1).name));
  }
  if (input(0).grid == input(1).grid) return;
  check_grid_kind(input(0), GridKind::voxels);
  check_grid_kind(input(1), GridKind::voxels);
  node_.op = NodeOp::merge;
  node_.grid = new_grid(GridKind::voxels);
}

void GraphReader::read_multiply(Members& /*members*/) {
  check_same_grid(input(0), input(1));
  if (input(0).channels == 1) std::swap(node_.inputs[0], node_.inputs[1]);
  node_.channels = input(0).channels;
  if (input(1).channels != node_.channels && input(1).channels != 1) {
    fail(ErrorKind::file, "cannot multiply the ", node_.channels, " channels of ",
         in_quotes(input(0).name), " by the ", input(1).channels, " of ", in_quotes(input(1).name));
  }
}

void GraphReader::read_concatenate(Members& /*members*/) {
  node_.channels = 0;
  for (const int source : node_.inputs) {
    check_same_grid(input(0), graph_.nodes[source]);
    node_.channels += graph_.nodes[source].channels;
  }
}

void GraphReader::read_columns(Members& members) {
  const std::int64_t first = members.at("start").integer("'start'", 0, node_.channels - 1);
  node_.first_column = first;
  node_.channels = members.at("stop").integer("'stop'", first + 1, node_.channels) - first;
}

void GraphReader::read_prune(Members& members) {
  check_grid_kind(input(0), GridKind::voxels);
  check_same_grid(input(0), input(1));
  if (input(1).channels != 1) {
    fail(ErrorKind::file, "the score ", in_quotes(input(1).name), " has ", input(1).channels,
         " channels; expected 1");
  }
  node_.activation = {.kind = Activation::Kind::exceeds,
                      .low = read_float(members, "threshold", 0)};
  node_.grid = new_grid(GridKind::voxels);
}

void GraphReader::read_to_dense(Members& /*members*/) {
  check_grid_kind(input(0), GridKind::voxels);
  node_.grid = shared_grid({dense_key, node_.grid}, GridKind::dense);
}

void GraphReader::read_from_dense(Members& /*members*/) {
  check_grid_kind(input(0), GridKind::dense);
  node_.grid = new_grid(GridKind::voxels);
}

}  // namespace pumice::detail
