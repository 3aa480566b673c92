#include "graph/execute.hpp"

#include <map>

#include <pumice/sparse/pooling.hpp>
#include <pumice/sparse/rearrange.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "graph/workspace.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail {
namespace {

using sparse::Pooling;

Tensor map_channels(const Step& step, const Tensor& source, const std::optional<Tensor>& other,
                    const std::optional<Tensor>& place) {
  const Stream& stream = op_stream("run", source, other, step.scale, step.bias);
  const std::int64_t rows = source.shape(0);
  const Tensor out = place ? *place : empty(source.shape(), source.dtype(), source.device());
  if (rows == 0) return out;
  const Tensor statistics =
      empty({step.norm == RowNorm::none ? 0 : rows, 2}, DType::float32, source.device());
  submit(stream, ChannelsJob{.dtype = source.dtype(),
                             .rows = rows,
                             .channels = static_cast<int>(source.shape(1)),
                             .source = source.data(),
                             .source_stride = source.strides()[0],
                             .out = out.data(),
                             .out_stride = out.strides()[0],
                             .norm = step.norm,
                             .epsilon = step.epsilon,
                             .statistics = statistics.data<float>(),
                             .scale = step.scale ? step.scale->data<float>() : nullptr,
                             .bias = step.bias ? step.bias->data<float>() : nullptr,
                             .other = other ? other->data() : nullptr,
                             .other_stride = other ? other->strides()[0] : 0,
                             .other_step = other && other->shape(1) > 1 ? 1 : 0,
                             .multiplies = step.multiplies,
                             .activation = step.activation});
  return out;
}

Tensor move_channels_first(const Tensor& dense) {
  Shape axes{0, dense.ndim() - 1};
  for (int axis = 1; axis < dense.ndim() - 1; ++axis) axes.push_back(axis);
  return transpose(dense, axes);
}

Tensor copy_as_float32(const Tensor& values) {
  Tensor copy = empty(values.shape(), DType::float32, values.device());
  copy.assign(values);
  return copy;
}

/// The state of one run. Every value is a matrix with dense rows, even on a dense grid.
class Execution {
 public:
  Execution(const Plan& plan, Geometry& geometry, const Tensor& input)
      : plan_(plan),
        graph_(plan.graph),
        geometry_(geometry),
        workspace_(plan, geometry, input.device()),
        values_(graph_.nodes.size()) {
    values_[0] = with_dense_rows(input.astype(plan.dtype));
  }

  void run(const Step& step) {
    const Tensor& source = *values_[step.source];
    const std::optional<Tensor> other = step.other >= 0 ? values_[step.other] : std::nullopt;
    const std::optional<Tensor> place = find_place(step, source);
    switch (step.kind) {
      case Step::Kind::conv: values_[step.result] = convolve(step, source, other, place); break;
      case Step::Kind::channels:
        values_[step.result] = map_channels(step, source, other, place);
        break;
      case Step::Kind::copy: place->assign(source); break;
      case Step::Kind::node:
        values_[step.result] = run_node(graph_.nodes[step.result], source, other);
        break;
    }
    for (const int value : step.last_uses) values_[value].reset();
  }

  Prediction finish() const {
    const sparse::Coordinates& input = *geometry_.voxels(0);
    Prediction prediction;
    prediction.voxels = input.rows();
    prediction.class_channels = graph_.class_channels;
    prediction.scores =
        empty({input.rows(), graph_.score_channels}, DType::float32, input.device());
    std::int64_t column = 0;
    for (const GraphOutput& output : graph_.outputs) {
      const Node& node = graph_.nodes[output.node];
      Tensor values = *values_[output.node];
      if (node.grid == 0) {
        const Tensor columns = slice(prediction.scores, 1, column, column + node.channels);
        columns.assign(values);
        column += node.channels;
        prediction.outputs.push_back({output.name, columns, std::nullopt});
        continue;
      }
      if (graph_.grids[node.grid] == GridKind::dense) values = as_dense(values, node.grid);
      if (output.channels_first) values = move_channels_first(values);
      prediction.outputs.push_back(
          {output.name, copy_as_float32(values), geometry_.voxels(node.grid)});
    }
    return prediction;
  }

 private:
  /// The first operand to arrive allocates the concatenation.
  std::optional<Tensor> find_place(const Step& step, const Tensor& source) {
    if (!step.placement) return workspace_.place_of(step.result);
    const Placement& placement = *step.placement;
    std::optional<Tensor>& whole = values_[placement.concatenation];
    if (!whole) whole = workspace_.place_of(placement.concatenation);
    if (!whole) {
      const std::int64_t rows =
          step.map >= 0 ? geometry_.map(step.map).outputs().rows() : source.shape(0);
      whole = empty({rows, graph_.nodes[placement.concatenation].channels}, source.dtype(),
                    source.device());
    }
    return slice(*whole, 1, placement.first_column, placement.end_column);
  }

  Tensor convolve(const Step& step, const Tensor& source, const std::optional<Tensor>& residual,
                  const std::optional<Tensor>& place) const {
    const sparse::ConvOptions options{.scale = step.scale,
                                      .bias = step.bias,
                                      .residual = residual,
                                      .relu = step.activation.kind == Activation::Kind::relu,
                                      .out = place,
                                      .allow_tf32 = plan_.allow_tf32};
    if (step.map < 0) return sparse::linear(source, *step.filter, options);
    return sparse::conv(source, *step.filter, geometry_.map(step.map), options);
  }

  Tensor run_node(const Node& node, const Tensor& x, const std::optional<Tensor>& other) {
    switch (node.op) {
      case NodeOp::columns:
        return slice(x, 1, node.first_column, node.first_column + node.channels);
      case NodeOp::max_pool: return sparse::pool(x, geometry_.map(node.map), Pooling::max);
      case NodeOp::average_pool: return sparse::pool(x, geometry_.map(node.map), Pooling::average);
      case NodeOp::global_max_pool:
        return sparse::global_pool(x, voxels_of(node, 0), Pooling::max, geometry_.batches());
      case NodeOp::global_average_pool:
        return sparse::global_pool(x, voxels_of(node, 0), Pooling::average, geometry_.batches());
      case NodeOp::merge: {
        const auto sum = sparse::add(x, voxels_of(node, 0), *other, voxels_of(node, 1));
        geometry_.set_voxels(node.grid, sum.from_first.outputs());
        return sum.features;
      }
      case NodeOp::prune: {
        Step compare;
        compare.activation = node.activation;
        const Tensor keep =
            select(map_channels(compare, *other, {}, {}), 1, 0).astype(DType::bool_);
        const auto pruned = sparse::prune(x, voxels_of(node, 0), keep);
        geometry_.set_voxels(node.grid, pruned.map.outputs());
        return pruned.features;
      }
      case NodeOp::to_dense: {
        const Tensor dense = sparse::to_dense(x, voxels_of(node, 0), geometry_.batches());
        dense_cells_[node.grid] = Shape(dense.shape().begin(), dense.shape().end() - 1);
        return reshape(dense, {dense.size() / node.channels, node.channels});
      }
      default: {
        const auto occupied = sparse::from_dense(as_dense(x, graph_.nodes[node.inputs[0]].grid));
        geometry_.set_voxels(node.grid, occupied.coordinates);
        return occupied.features;
      }
    }
  }

  const sparse::Coordinates& voxels_of(const Node& node, int input) const {
    return *geometry_.voxels(graph_.nodes[node.inputs[input]].grid);
  }

  Tensor as_dense(const Tensor& matrix, int grid) const {
    Shape shape = dense_cells_.at(grid);
    shape.push_back(matrix.shape(1));
    return reshape(matrix, shape);
  }

  const Plan& plan_;
  const Graph& graph_;
  Geometry& geometry_;
  Workspace workspace_;
  std::vector<std::optional<Tensor>> values_;
  /// [batches, extent...] of each dense grid.
  std::map<int, Shape> dense_cells_;
};

}  // namespace

Prediction execute(const Plan& plan, Geometry& geometry, const Tensor& features) {
  Execution execution(plan, geometry, features);
  for (const Step& step : plan.steps) execution.run(step);
  return execution.finish();
}

}  // namespace pumice::detail
