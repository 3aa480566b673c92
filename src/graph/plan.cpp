// Compiles a graph into a plan.

#include "graph/plan.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "io/text.hpp"
#include "model/features.hpp"

namespace pumice::detail {
namespace {

/// A step that later nodes may still join, with its scale and bias in full precision.
struct Draft {
  Step step;
  /// The convolution or linear layer that it starts with.
  const Node* layer = nullptr;
  std::vector<double> scale;
  std::vector<double> bias;
};

/// What the outputs ask of a node.
struct Demand {
  /// Of its value. An output counts as one.
  int readers = 0;
  /// Also true where only its voxels are used.
  bool is_needed = false;
};

std::vector<Demand> find_demands(const Graph& graph) {
  std::vector<Demand> demands(graph.nodes.size());
  const auto read = [&](int node) { demands[node] = {demands[node].readers + 1, true}; };
  for (const GraphOutput& output : graph.outputs) read(output.node);
  for (std::size_t index = demands.size() - 1; index > 0; --index) {
    if (!demands[index].is_needed) continue;
    const Node& node = graph.nodes[index];
    for (const int input : node.inputs) read(input);
    if (node.onto >= 0) demands[node.onto].is_needed = true;
  }
  return demands;
}

std::vector<double> values_or(const std::optional<Tensor>& tensor, std::int64_t size,
                              double other) {
  return tensor ? tensor->to_vector<double>() : std::vector<double>(size, other);
}

/// Takes in a node's scale and shift, and its running statistics if it has any.
void fold_affine(Draft& draft, const Node& node) {
  const std::vector<double> weight = values_or(node.weight, node.channels, 1);
  const std::vector<double> shift = values_or(node.bias, node.channels, 0);
  const std::vector<double> mean = values_or(node.mean, node.channels, 0);
  const std::vector<double> variance = values_or(node.variance, node.channels, 1);
  const double epsilon = node.variance ? node.epsilon : 0;
  draft.scale.resize(node.channels, 1);
  draft.bias.resize(node.channels, 0);
  for (std::int64_t i = 0; i < node.channels; ++i) {
    const double factor = weight[i] / std::sqrt(variance[i] + epsilon);
    draft.scale[i] *= factor;
    draft.bias[i] = (draft.bias[i] - mean[i]) * factor + shift[i];
  }
}

/// One draft for each node that ends a step. A step runs where its last node stood, which is after
/// everything that it reads.
class Fuser {
 public:
  explicit Fuser(const Graph& graph) : demands_(find_demands(graph)), drafts_(graph.nodes.size()) {
    for (int index = 1; index < std::ssize(graph.nodes); ++index) {
      const Node& node = graph.nodes[index];
      if (!is_needed(index) || node.op == NodeOp::concatenate) continue;
      drafts_[index] = fuse(node);
      drafts_[index]->step.result = index;
    }
  }

  bool is_needed(int node) const { return demands_[node].is_needed; }
  const std::optional<Draft>& draft(int node) const { return drafts_[node]; }

 private:
  Draft fuse(const Node& node) {
    if (node.op == NodeOp::channels) return fuse_channels(node);
    if (node.op == NodeOp::add) return fuse_sum(node.inputs[0], node.inputs[1]);
    Draft draft = continue_from(node.inputs[0], false);
    if (node.inputs.size() > 1) draft.step.other = node.inputs[1];
    if (node.op == NodeOp::conv || node.op == NodeOp::linear) {
      draft.step.kind = Step::Kind::conv;
      draft.step.map = node.map;
      draft.layer = &node;
      if (node.bias) draft.bias = node.bias->to_vector<double>();
    } else if (node.op == NodeOp::multiply) {
      draft.step.multiplies = true;
    } else {
      draft.step.kind = Step::Kind::node;
    }
    return draft;
  }

  Draft fuse_channels(const Node& node) {
    const int source = node.inputs[0];
    const bool activates = node.activation.kind != Activation::Kind::none;
    const bool joins = activates ? takes_activation(source, node.activation) : takes_sums(source);
    Draft draft = continue_from(source, joins && node.norm == RowNorm::none);
    if (node.norm != RowNorm::none) {
      draft.step.norm = node.norm;
      draft.step.epsilon = static_cast<float>(node.epsilon);
    }
    if (node.weight || node.bias || node.mean) fold_affine(draft, node);
    draft.step.activation = node.activation;
    return draft;
  }

  Draft fuse_sum(int first, int second) {
    const bool joins_first_layer = takes_sums(first) && drafts_[first]->layer != nullptr;
    if (takes_sums(second) && !joins_first_layer) std::swap(first, second);
    Draft draft = continue_from(first, takes_sums(first));
    draft.step.other = second;
    return draft;
  }

  /// Whether this node's only reader may join its step, which its activation would end.
  bool is_open(int node) const {
    return drafts_[node] && demands_[node].readers == 1 &&
           drafts_[node]->step.kind != Step::Kind::node &&
           drafts_[node]->step.activation.kind == Activation::Kind::none;
  }

  bool takes_activation(int node, const Activation& activation) const {
    return is_open(node) &&
           (drafts_[node]->layer == nullptr || activation.kind == Activation::Kind::relu);
  }

  /// Whether a scale, a shift or a residual may join: they come in that order.
  bool takes_sums(int node) const { return is_open(node) && drafts_[node]->step.other < 0; }

  Draft continue_from(int node, bool joins) {
    if (joins) return *std::exchange(drafts_[node], std::nullopt);
    Draft draft;
    draft.step.source = node;
    return draft;
  }

  std::vector<Demand> demands_;
  std::vector<std::optional<Draft>> drafts_;
};

std::optional<Tensor> upload(const std::vector<double>& values, Device device) {
  if (values.empty()) return std::nullopt;
  return Tensor::from_vector(values, {std::ssize(values)}).astype(DType::float32).to(device);
}

Step upload(const Draft& draft, Device device, DType dtype) {
  Step step = draft.step;
  step.scale = upload(draft.scale, device);
  step.bias = upload(draft.bias, device);
  if (draft.layer == nullptr) return step;
  const Tensor& weight = *draft.layer->weight;
  if (dtype == DType::float16 && !is_within(weight, largest_float16)) {
    fail(ErrorKind::value, "layer ", in_quotes(draft.layer->name),
         " has a weight that float16 cannot hold; use bfloat16 or float32");
  }
  step.filter.emplace(weight.to(device).astype(dtype), draft.layer->groups);
  return step;
}

/// Has each operand's step write into the concatenation, where it has one that writes nowhere else.
void place_operands(const Graph& graph, int concatenation, const std::vector<int>& step_of,
                    std::vector<Step>& steps) {
  Placement placement{.concatenation = concatenation};
  for (const int operand : graph.nodes[concatenation].inputs) {
    placement.first_column = placement.end_column;
    placement.end_column += graph.nodes[operand].channels;
    if (step_of[operand] >= 0 && !steps[step_of[operand]].placement) {
      steps[step_of[operand]].placement = placement;
    } else {
      Step& copy = steps.emplace_back();
      copy.kind = Step::Kind::copy;
      copy.source = operand;
      copy.placement = placement;
    }
  }
}

void mark_last_uses(const Graph& graph, std::vector<Step>& steps) {
  std::vector<bool> is_read_later(graph.nodes.size());
  for (const GraphOutput& output : graph.outputs) is_read_later[output.node] = true;
  for (Step& step : steps | std::views::reverse) {
    // A result that only a concatenation reads is dropped as soon as it is written.
    for (const int value : {step.result, step.source, step.other}) {
      if (value < 0 || is_read_later[value]) continue;
      is_read_later[value] = true;
      step.last_uses.push_back(value);
    }
  }
}

DType dtype_for(Precision precision) {
  if (precision == Precision::float16) return DType::float16;
  return precision == Precision::bfloat16 ? DType::bfloat16 : DType::float32;
}

}  // namespace

Plan::Plan(const Graph& source, Device device, Precision precision)
    : graph(source), dtype(dtype_for(precision)), allow_tf32(precision == Precision::tf32) {
  const Fuser fuser(graph);
  // For each value, the step that could write it into a concatenation.
  std::vector<int> step_of(graph.nodes.size(), -1);
  for (int index = 1; index < std::ssize(graph.nodes); ++index) {
    if (const std::optional<Draft>& draft = fuser.draft(index)) {
      if (draft->step.kind != Step::Kind::node) step_of[index] = static_cast<int>(steps.size());
      steps.push_back(upload(*draft, device, dtype));
    } else if (graph.nodes[index].op == NodeOp::concatenate && fuser.is_needed(index)) {
      place_operands(graph, index, step_of, steps);
    }
  }
  mark_last_uses(graph, steps);
}

}  // namespace pumice::detail
