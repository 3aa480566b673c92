// Carries out a plan.

#include <pumice/views.hpp>

#include "network/plan.hpp"

namespace pumice::detail {
namespace {

/// The state of one run: the values that a later step still reads.
class Execution {
 public:
  Execution(const Graph& graph, const std::vector<sparse::KernelMap>& maps, Tensor input)
      : graph_(graph), maps_(maps), values_(graph.nodes.size()) {
    values_[0] = std::move(input);
  }

  void run(const Step& step, bool allow_tf32) {
    const Tensor& source = *values_[step.source];
    sparse::ConvOptions options{
        .scale = step.scale, .bias = step.bias, .relu = step.relu, .allow_tf32 = allow_tf32};
    if (step.residual >= 0) options.residual = values_[step.residual];
    if (step.placement) {
      const std::int64_t rows = step.map >= 0 ? maps_[step.map].outputs().rows() : source.shape(0);
      options.out = columns(*step.placement, rows, source);
    }
    if (step.result < 0) {
      options.out->assign(source);
    } else if (step.map >= 0) {
      values_[step.result] = sparse::conv(source, *step.filter, maps_[step.map], options);
    } else {
      values_[step.result] = sparse::linear(source, *step.filter, options);
    }
    for (const int value : step.last_uses) values_[value].reset();
  }

  const Tensor& value(int node) const { return *values_[node]; }

 private:
  /// The first operand to arrive allocates the concatenation.
  Tensor columns(const Placement& placement, std::int64_t rows, const Tensor& like) {
    std::optional<Tensor>& whole = values_[placement.concatenation];
    if (!whole) {
      const std::int64_t channels = graph_.nodes[placement.concatenation].channels;
      whole = empty({rows, channels}, like.dtype(), like.device());
    }
    return slice(*whole, 1, placement.first_column, placement.end_column);
  }

  const Graph& graph_;
  const std::vector<sparse::KernelMap>& maps_;
  std::vector<std::optional<Tensor>> values_;
};

}  // namespace

std::vector<sparse::KernelMap> Plan::build_maps(const sparse::Coordinates& coordinates) const {
  std::vector<std::optional<sparse::Coordinates>> grids(graph_.grids);
  std::vector<std::optional<sparse::KernelMap>> made(graph_.maps.size());
  grids[0] = coordinates;
  // Each of these waits for its row count, so they go first, while little else is queued.
  for (std::size_t i = 0; i < made.size(); ++i) {
    const MapSpec& spec = graph_.maps[i];
    if (spec.kind != MapSpec::Kind::strided) continue;
    const sparse::Coordinates& inputs = *grids[spec.input_grid];
    std::optional<sparse::Coordinates>& outputs = grids[spec.output_grid];
    made[i] = outputs ? sparse::map_between(inputs, *outputs, spec.window)
                      : sparse::strided_map(inputs, spec.window, spec.rule);
    outputs = made[i]->outputs();
  }
  std::vector<sparse::KernelMap> maps;
  for (std::size_t i = 0; i < made.size(); ++i) {
    const MapSpec& spec = graph_.maps[i];
    if (made[i]) {
      maps.push_back(*made[i]);
    } else if (spec.kind == MapSpec::Kind::inverse) {
      maps.push_back(maps[spec.forward].inverse());
    } else {
      maps.push_back(
          sparse::submanifold_map(*grids[spec.input_grid], spec.window.size, spec.window.dilation));
    }
  }
  return maps;
}

Tensor Plan::run(const Tensor& features, const std::vector<sparse::KernelMap>& maps) const {
  Execution execution(graph_, maps, features.astype(dtype_));
  for (const Step& step : steps_) execution.run(step, allow_tf32_);
  const Tensor scores = execution.value(graph_.output).astype(DType::float32);
  return graph_.output == 0 ? scores.copy() : scores.contiguous();
}

}  // namespace pumice::detail
