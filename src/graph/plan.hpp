#pragma once

// How a graph runs: its fused steps, where their results live, and what training keeps of them.

#include <any>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.hpp"

namespace pumice::detail::graph {

/// A node, with the later ones that have become its epilogue.
struct Step {
  const Node* node = nullptr;
  /// The node's, except that the first is the result of the epilogue.
  std::vector<int> outputs;
  Epilogue epilogue;
  /// The epilogue's, as float32 on the device.
  std::optional<Tensor> scale;
  std::optional<Tensor> bias;
  std::any prepared;
  Placement placement = Placement::own;
  Saved saved;
  /// Values that no later step reads.
  std::vector<int> last_uses;

  /// The node's inputs and the epilogue's operand.
  std::vector<int> reads() const;
};

struct PlannedValue {
  /// The step that gives it, or -1 for an input and for a value inside a step.
  int step = -1;
  /// The concatenation in whose columns it is written, or -1.
  int concatenation = -1;
  std::int64_t first_column = 0;
  /// Its first position among the graph's outputs, or -1.
  int output = -1;
  /// The earliest step whose backward pass reads it, or -1.
  int saved_for = -1;
};

struct Plan {
  /// The graph must outlive the plan. Stored parameters go to `device`, on its current stream, and
  /// weights into `dtype`. A live graph needs neither.
  explicit Plan(const Graph& source, Device device = {}, DType dtype = DType::float32);

  /// The number that stands for a step's state where a value's can.
  int state_of(int step) const { return static_cast<int>(values.size()) + step; }

  const Graph& graph;
  std::vector<Step> steps;
  /// Numbered as the graph's.
  std::vector<PlannedValue> values;
};

}  // namespace pumice::detail::graph
