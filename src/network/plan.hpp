#pragma once

// A graph compiled for one device and precision: fused steps, and where each one's result lives.

#include <cstdint>
#include <optional>
#include <vector>

#include <pumice/model.hpp>
#include <pumice/sparse/conv.hpp>

#include "network/graph.hpp"

namespace pumice::detail {

/// Columns of a concatenation's result.
struct Placement {
  int concatenation = 0;
  std::int64_t first_column = 0;
  std::int64_t end_column = 0;
};

/// Computes `relu(f(source) * scale + bias + residual)`, where each part is optional and f is a
/// convolution, a linear layer or nothing. Values are numbered as the graph's nodes are.
struct Step {
  int source = 0;
  std::optional<sparse::Filter> filter;
  /// -1 for a linear layer.
  int map = -1;
  /// float32 [channels].
  std::optional<Tensor> scale;
  std::optional<Tensor> bias;
  int residual = -1;
  bool relu = false;

  int result = 0;
  /// If set, the result is written here, and its value is a view of these columns.
  std::optional<Placement> placement;
  /// Values that no later step reads.
  std::vector<int> last_uses;
};

/// Refers to a graph, which must outlive it. A concatenation has no step of its own: its operands
/// are written into it, or else copied there by steps whose result is -1.
class Plan {
 public:
  /// Copies the weights to `device`, on its current stream.
  Plan(const Graph& graph, Device device, Precision precision);

  /// The type of the weights and activations.
  DType dtype() const { return dtype_; }

  /// One for each of the graph's maps. Waits for each strided map that is not cached.
  std::vector<sparse::KernelMap> build_maps(const sparse::Coordinates& coordinates) const;
  /// Returns the output in float32, in storage of its own. Does not wait.
  Tensor run(const Tensor& features, const std::vector<sparse::KernelMap>& maps) const;

 private:
  const Graph& graph_;
  DType dtype_;
  bool allow_tf32_;
  std::vector<Step> steps_;
};

}  // namespace pumice::detail
