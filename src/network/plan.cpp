// Compiles a graph into a plan.

#include "network/plan.hpp"

#include <algorithm>
#include <cmath>

#include "io/text.hpp"
#include "network/features.hpp"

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

/// How often each node is read on the way to the output, which counts as read once.
std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.nodes.size());
  readers[graph.output] = 1;
  for (int index = graph.output; index > 0; --index) {
    if (readers[index] == 0) continue;
    for (const int input : graph.nodes[index].inputs) ++readers[input];
  }
  return readers;
}

std::vector<double> values_or(const std::optional<Tensor>& tensor, std::int64_t size, double other) {
  return tensor ? tensor->to_vector<double>() : std::vector<double>(size, other);
}

void fold_batch_norm(Draft& draft, const Node& node) {
  const std::vector<double> weight = values_or(node.weight, node.channels, 1);
  const std::vector<double> shift = values_or(node.bias, node.channels, 0);
  const std::vector<double> mean = node.mean->to_vector<double>();
  const std::vector<double> variance = node.variance->to_vector<double>();
  draft.scale.resize(node.channels, 1);
  draft.bias.resize(node.channels, 0);
  for (std::int64_t i = 0; i < node.channels; ++i) {
    const double factor = weight[i] / std::sqrt(variance[i] + node.epsilon);
    draft.scale[i] *= factor;
    draft.bias[i] = (draft.bias[i] - mean[i]) * factor + shift[i];
  }
}

/// One draft for each node that ends a step. A step runs where its last node stood, which is after
/// everything that it reads.
class Fuser {
 public:
  explicit Fuser(const Graph& graph) : readers_(count_readers(graph)), drafts_(graph.nodes.size()) {
    for (int index = 1; index <= graph.output; ++index) {
      const Node& node = graph.nodes[index];
      if (!is_needed(index) || node.op == NodeOp::concatenate) continue;
      drafts_[index] = fuse(node);
      drafts_[index]->step.result = index;
    }
  }

  bool is_needed(int node) const { return readers_[node] > 0; }
  std::optional<Draft>& draft(int node) { return drafts_[node]; }

 private:
  Draft fuse(const Node& node) {
    const int first = node.inputs[0];
    Draft draft;
    if (node.op == NodeOp::batch_norm) {
      draft = continue_from(first, takes_sums(first));
      fold_batch_norm(draft, node);
    } else if (node.op == NodeOp::add) {
      const int second = node.inputs[1];
      const bool use_second = takes_sums(second) && !(takes_sums(first) && drafts_[first]->layer);
      const int joined = use_second ? second : first;
      draft = continue_from(joined, takes_sums(joined));
      draft.step.residual = use_second ? first : second;
    } else if (node.op == NodeOp::relu) {
      draft = continue_from(first, is_open(first));
      draft.step.relu = true;
    } else {
      draft.step.source = first;
      draft.step.map = node.map;
      draft.layer = &node;
      if (node.bias) draft.bias = node.bias->to_vector<double>();
    }
    return draft;
  }

  /// Whether this node's only reader may join its step.
  bool is_open(int node) const { return drafts_[node] && readers_[node] == 1; }

  /// Whether a batch norm or a residual may, too: they come before the ReLU, and in that order.
  bool takes_sums(int node) const {
    return is_open(node) && drafts_[node]->step.residual < 0 && !drafts_[node]->step.relu;
  }

  Draft continue_from(int node, bool joins) {
    if (joins) return *std::exchange(drafts_[node], std::nullopt);
    Draft draft;
    draft.step.source = node;
    return draft;
  }

  std::vector<int> readers_;
  std::vector<std::optional<Draft>> drafts_;
};

std::optional<Tensor> upload(const std::vector<double>& values, Device device) {
  if (values.empty()) return std::nullopt;
  return Tensor::from_vector(values, {std::ssize(values)}).astype(DType::float32).to(device);
}

Tensor identity(std::int64_t channels) {
  Tensor matrix = zeros({channels, channels});
  for (std::int64_t i = 0; i < channels; ++i) matrix.data<float>()[i * channels + i] = 1;
  return matrix;
}

Step upload(const Draft& draft, std::int64_t channels, Device device, DType dtype) {
  Step step = draft.step;
  step.scale = upload(draft.scale, device);
  step.bias = upload(draft.bias, device);
  const Tensor weight = draft.layer != nullptr ? *draft.layer->weight : identity(channels);
  if (dtype == DType::float16 && !is_within(weight, largest_float16)) {
    fail(ErrorKind::value, "layer ", in_quotes(draft.layer->name),
         " has a weight that float16 cannot hold; use bfloat16 or float32");
  }
  step.filter.emplace(weight.to(device).astype(dtype));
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
      copy.source = operand;
      copy.result = -1;
      copy.placement = placement;
    }
  }
}

void mark_last_uses(const Graph& graph, std::vector<Step>& steps) {
  std::vector<bool> is_read_later(graph.nodes.size());
  is_read_later[graph.output] = true;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    // A result that only a concatenation reads is dropped as soon as it is written.
    for (const int value : {step->result, step->source, step->residual}) {
      if (value < 0 || is_read_later[value]) continue;
      is_read_later[value] = true;
      step->last_uses.push_back(value);
    }
  }
}

DType dtype_for(Precision precision) {
  if (precision == Precision::float16) return DType::float16;
  return precision == Precision::bfloat16 ? DType::bfloat16 : DType::float32;
}

}  // namespace

Plan::Plan(const Graph& graph, Device device, Precision precision)
    : graph_(graph), dtype_(dtype_for(precision)), allow_tf32_(precision == Precision::tf32) {
  Fuser fuser(graph);
  std::vector<int> step_of(graph.nodes.size(), -1);
  for (int index = 1; index <= graph.output; ++index) {
    if (const std::optional<Draft>& draft = fuser.draft(index)) {
      step_of[index] = static_cast<int>(steps_.size());
      steps_.push_back(upload(*draft, graph.nodes[index].channels, device, dtype_));
    } else if (graph.nodes[index].op == NodeOp::concatenate && fuser.is_needed(index)) {
      place_operands(graph, index, step_of, steps_);
    }
  }
  mark_last_uses(graph, steps_);
}

}  // namespace pumice::detail
