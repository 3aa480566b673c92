#pragma once

// A graph compiled for one device and precision: fused steps, and where each one's result lives.

#include <cstdint>
#include <optional>
#include <vector>

#include <pumice/model.hpp>
#include <pumice/sparse/conv.hpp>

#include "graph/graph.hpp"

namespace pumice::detail {

/// Columns of a concatenation's result.
struct Placement {
  int concatenation = 0;
  std::int64_t first_column = 0;
  std::int64_t end_column = 0;
};

/// Computes `activation(f(source) * scale + bias + other)`, where each part is optional. Values are
/// numbered as the graph's nodes are.
struct Step {
  enum class Kind : std::uint8_t {
    conv,      ///< f is a convolution or a linear layer, and the activation ReLU at most.
    channels,  ///< f is a row norm or nothing. `other` may be a factor instead.
    copy,      ///< Puts `source` in its placement, and has no result.
    node,      ///< Runs the node `result` as it stands.
  };

  Kind kind = Kind::channels;
  int source = 0;
  std::optional<sparse::Filter> filter;
  /// -1 for a linear layer.
  int map = -1;
  RowNorm norm = RowNorm::none;
  float epsilon = 0;
  /// float32 [channels].
  std::optional<Tensor> scale;
  std::optional<Tensor> bias;
  int other = -1;
  bool multiplies = false;
  Activation activation;

  int result = -1;
  /// If set, the result is written here, and its value is a view of these columns.
  std::optional<Placement> placement;
  /// Values that no later step reads.
  std::vector<int> last_uses;
};

/// A concatenation has no step of its own: its operands are written into it, or else copied there.
struct Plan {
  /// Copies the weights to `device`, on its current stream. The graph must outlive the plan.
  Plan(const Graph& source, Device device, Precision precision);

  const Graph& graph;
  /// The type of the weights and activations.
  DType dtype;
  bool allow_tf32;
  std::vector<Step> steps;
};

}  // namespace pumice::detail
