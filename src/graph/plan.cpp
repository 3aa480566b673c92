#include "graph/plan.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace pumice::detail::graph {
namespace {

/// What the graph's outputs ask of it.
struct Demand {
  explicit Demand(const Graph& graph)
      : readers(graph.values.size()), is_needed(graph.nodes.size()) {
    const auto need = [&](int value) {
      if (const int node = graph.values[value].node; node >= 0) is_needed[node] = true;
    };
    const auto read = [&](int value) {
      ++readers[value];
      need(value);
    };
    for (const GraphOutput& output : graph.outputs) read(output.value);
    for (std::size_t index = graph.nodes.size(); index-- > 0;) {
      if (!is_needed[index]) continue;
      std::ranges::for_each(graph.nodes[index].inputs, read);
      if (graph.nodes[index].onto >= 0) need(graph.nodes[index].onto);
    }
  }

  /// For each value. An output counts as one.
  std::vector<int> readers;
  /// For each node. It is also needed if only its voxels are.
  std::vector<bool> is_needed;
};

/// A step runs where its last node stood, which is after everything that it reads.
std::vector<Step> fuse(const Graph& graph) {
  const Demand demand(graph);
  // By the value that each gives first, and so in order.
  std::vector<std::optional<Step>> steps(graph.values.size());
  // Takes over the step that gives one of the node's inputs, if the node can be part of it.
  const auto extend = [&](const Node& node) -> std::optional<Step> {
    std::optional<Epilogue> best;
    int joined = -1;
    for (int position = 0; position < std::ssize(node.inputs); ++position) {
      const int input = node.inputs[position];
      if (!steps[input] || steps[input]->outputs.size() > 1) continue;
      if (demand.readers[input] > 1 || input < joined) continue;
      Epilogue epilogue = steps[input]->epilogue;
      if (!node.op->join(epilogue, position) || !steps[input]->node->op->accepts(epilogue))
        continue;
      best = std::move(epilogue);
      joined = input;
    }
    if (!best) return std::nullopt;
    steps[joined]->epilogue = std::move(*best);
    return std::exchange(steps[joined], std::nullopt);
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!demand.is_needed[index]) continue;
    const Node& node = graph.nodes[index];
    std::optional<Step>& step = steps[node.outputs[0]] = extend(node);
    if (!step) {
      step.emplace().node = &node;
      step->epilogue = node.op->own_epilogue();
    }
    step->outputs = node.outputs;
  }
  std::vector<Step> ordered;
  for (std::optional<Step>& step : steps) {
    if (step) ordered.push_back(std::move(*step));
  }
  return ordered;
}

std::optional<Tensor> upload(const std::vector<double>& values, Device device) {
  if (values.empty()) return std::nullopt;
  return Tensor::from_vector(values, {std::ssize(values)}).astype(DType::float32).to(device);
}

/// Has each input's step write into the concatenation, if it can and writes into no other.
void place_inputs(Plan& plan, const Step& concatenation) {
  std::int64_t column = 0;
  for (const int input : concatenation.node->inputs) {
    PlannedValue& value = plan.values[input];
    const Step* step = value.step >= 0 ? &plan.steps[value.step] : nullptr;
    if (step != nullptr && step->outputs[0] == input && step->placement == Placement::given &&
        value.concatenation < 0) {
      value.concatenation = concatenation.outputs[0];
      value.first_column = column;
    }
    column += plan.graph.type_of(input).channels;
  }
}

/// From the last step to the first, marks what each is the last to read in either direction.
void mark_uses(Plan& plan) {
  std::vector<bool> is_read_later(plan.values.size());
  for (int position = static_cast<int>(plan.graph.outputs.size()); position-- > 0;) {
    const int value = plan.graph.outputs[position].value;
    plan.values[value].output = position;
    is_read_later[value] = true;
  }
  for (int index = static_cast<int>(plan.steps.size()); index-- > 0;) {
    Step& step = plan.steps[index];
    for (const std::vector<int>& values : {step.outputs, step.reads()}) {
      for (const int value : values) {
        if (!is_read_later[value]) step.last_uses.push_back(value);
        is_read_later[value] = true;
      }
    }
    for (const int input : step.saved.inputs)
      plan.values[step.node->inputs[input]].saved_for = index;
    for (const int output : step.saved.outputs) plan.values[step.outputs[output]].saved_for = index;
    if (step.epilogue.activates()) plan.values[step.outputs[0]].saved_for = index;
  }
}

}  // namespace

std::vector<int> Step::reads() const {
  std::vector<int> values = node->inputs;
  if (epilogue.operand >= 0) values.push_back(epilogue.operand);
  return values;
}

Plan::Plan(const Graph& source, Device device, DType dtype)
    : graph(source), steps(fuse(source)), values(source.values.size()) {
  for (int index = 0; index < std::ssize(steps); ++index) {
    Step& step = steps[index];
    const Op& op = *step.node->op;
    for (const int output : step.outputs) values[output].step = index;
    step.placement = op.placement();
    step.saved = op.saved();
    if (!graph.is_stored) continue;
    step.scale = upload(step.epilogue.scale, device);
    step.bias = upload(step.epilogue.bias, device);
    step.prepared = op.prepare(device, dtype);
    if (step.placement == Placement::concatenation) place_inputs(*this, step);
  }
  mark_uses(*this);
}

}  // namespace pumice::detail::graph
