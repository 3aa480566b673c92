// Ops on points and on lists of their neighbours. Only PyTorch's layers use them.

#include <limits>

#include <pumice/ops.hpp>
#include <pumice/sparse/neighbors.hpp>
#include <pumice/sparse/voxelize.hpp>
#include <pumice/views.hpp>

#include "graph/call.hpp"
#include "graph/node_reader.hpp"

namespace pumice::detail::graph {
namespace {

/// Takes features, positions and optional batch numbers. Gives the voxels' means, and each point's
/// row. Only the features have a gradient.
class Voxelize final : public Op {
 public:
  explicit Voxelize(NodeReader& reader)
      : size_(reader.attributes().positive("voxel_size")),
        offsets_(reader.live_flag("offsets") ? reader.input(1).type.channels : 0),
        has_batch_(reader.live_flag("batched")) {
    const Type points = reader.input().type;
    const int voxels = reader.on_new_grid(Rows::voxels).grid;
    reader.add_output({Rows::voxels, voxels, offsets_ + points.channels, DType::float32});
    reader.add_output({Rows::points, points.grid, 0, DType::int64});
  }

  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::own; }
  Saved saved() const override { return {.outputs = {1}}; }

  void forward(ForwardCall& call) const override {
    const sparse::VoxelizeOptions options{has_batch_ ? std::optional(call.input(2)) : std::nullopt,
                                          offsets_ > 0};
    const sparse::Voxels voxels = sparse::voxelize(call.input(1), call.input(0), size_, options);
    call.set_output(voxels.features, voxels.coordinates);
    call.set_output(voxels.point_rows.astype(DType::int64), {}, 1);
  }

  void backward(BackwardCall& call) const override {
    const Tensor gradient = slice(call.gradient(), 1, offsets_, {});
    const std::int64_t voxels = gradient.shape(0);
    // The points without a voxel share a first row of zeros.
    const Tensor rows = add(call.output(1), 1);
    const Tensor one_edge_each = arange(0, rows.size() + 1, 1, DType::int64, rows.device());
    const Tensor starts = sparse::invert_neighbors_list(voxels + 1, rows, one_edge_each).row_splits;
    const Tensor counts = subtract(slice(starts, 0, 2, {}), slice(starts, 0, 1, -1));
    const Tensor shares = zeros({voxels + 1, gradient.shape(1)}, DType::float32, rows.device());
    divide(gradient, reshape(counts.astype(DType::float32), {voxels, 1}), slice(shares, 0, 1, {}));
    call.add_gradient(0, take(shares, rows, 0));
  }

 private:
  double size_;
  /// How many channels of offsets come before the features.
  std::int64_t offsets_;
  bool has_batch_;
};

/// `sparse_conv` or its transpose. Its inputs are the features, the filters, the four tensors of
/// the list, and those of its `Weighting`.
template <class Weighting, auto Forward, auto FeatureGradient, auto FilterGradient>
class NeighborConv final : public Op {
 public:
  explicit NeighborConv(NodeReader& reader)
      : normalizes_(reader.live_flag("normalize")),
        options_{
            static_cast<sparse::ListMethod>(
                reader.attributes().choice("method", {"fused", "im2col"})),
            reader.attributes().integer("max_temp_mem_MB", std::numeric_limits<std::int64_t>::min(),
                                        std::numeric_limits<std::int64_t>::max()),
            reader.live_flag("allow_tf32")} {
    for (int i = 0; i < reader.input_count(); ++i) saved_.inputs.push_back(i);
    reader.add_output(
        reader.on_new_grid(Rows::points).with_channels(reader.input(1).type.channels));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }
  Saved saved() const override { return saved_; }

  void forward(ForwardCall& call) const override {
    call.set_output(Forward(call.input(1), call.input(0), list(call), weighting(call), options_));
  }
  void backward(BackwardCall& call) const override {
    for (const int position : {0, 1}) {
      if (!call.wants(position)) continue;
      const auto differentiate = position == 0 ? FeatureGradient : FilterGradient;
      call.add_gradient(position, differentiate(call.input(1), call.input(0), call.gradient(),
                                                list(call), weighting(call), options_));
    }
  }

 private:
  static sparse::Neighbors list(Call& call) {
    return {call.input(2), call.input(3), call.input(4), call.input(5)};
  }
  Weighting weighting(Call& call) const {
    if constexpr (std::is_same_v<Weighting, sparse::Gathering>) {
      return {call.input(6), normalizes_};
    } else {
      return {call.input(6), normalizes_, call.input(7), call.input(8)};
    }
  }

  bool normalizes_;
  sparse::ListOptions options_;
  Saved saved_;
};

using namespace sparse;
using Gather = NeighborConv<Gathering, sparse_conv, sparse_conv_backprop_features,
                            sparse_conv_backprop_filter>;
using Scatter =
    NeighborConv<Scattering, sparse_conv_transpose, sparse_conv_transpose_backprop_features,
                 sparse_conv_transpose_backprop_filter>;

const OpFamily points_family{
    {.name = "voxelize", .inputs = 3, .make = make_op<Voxelize>(), .is_in_files = false},
    {.name = "neighbor_conv", .inputs = 7, .make = make_op<Gather>(), .is_in_files = false},
    {.name = "neighbor_conv_transpose",
     .inputs = 9,
     .make = make_op<Scatter>(),
     .is_in_files = false},
};

}  // namespace
}  // namespace pumice::detail::graph
