// Ops that give each voxel something of its whole batch.

#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/sparse/pooling.hpp>
#include <pumice/views.hpp>

#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "sparse/pool_into.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

using sparse::Pooling;

class Broadcast final : public Op {
 public:
  explicit Broadcast(NodeReader& reader) {
    reader.input(0, Rows::batches);
    const Type type = reader.use_voxels(reader.named_by("onto"));
    grid_ = type.grid;
    reader.add_output(type);
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    call.set_output(spread_batches(call.input(), voxels(call)));
  }
  void backward(BackwardCall& call) const override {
    call.add_gradient(
        0, sparse::global_pool(call.gradient(), voxels(call), Pooling::sum, call.input_shape()[0]));
  }

 private:
  const sparse::Coordinates& voxels(const Call& call) const {
    return *call.run().geometry.voxels(grid_);
  }

  int grid_ = 0;
};

/// Standardizes each group of channels over each batch's voxels. It computes in 32 bits or more.
class InstanceNorm final : public Op {
 public:
  explicit InstanceNorm(NodeReader& reader)
      : channels_(reader.input(0, Rows::voxels).type.channels),
        groups_(reader.attributes().integer("groups", 1, channels_, channels_)),
        epsilon_(reader.attributes().positive("epsilon", 1e-5)) {
    if (groups_ == 0 || channels_ % groups_ != 0) {
      fail(ErrorKind::file, groups_, " groups do not divide ", channels_, " channels");
    }
    reader.add_output(reader.input().type);
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }
  Saved saved() const override { return {.inputs = {0}}; }

  void forward(ForwardCall& call) const override {
    call.set_output(standardize(call).values.astype(call.input().dtype()));
  }

  void backward(BackwardCall& call) const override {
    const auto [values, deviations] = standardize(call);
    const Tensor gradient = call.gradient().astype(values.dtype());
    const Tensor along_values = multiply(values, means(call, multiply(gradient, values)));
    const Tensor rest = subtract(subtract(gradient, means(call, gradient)), along_values);
    call.add_gradient(0, divide(rest, deviations).astype(call.input().dtype()));
  }

 private:
  struct Standardized {
    Tensor values;
    Tensor deviations;
  };

  Standardized standardize(Call& call) const {
    const Tensor x = call.input().astype(sum_dtype(call.input().dtype()));
    const Tensor centred = subtract(x, means(call, x));
    const Tensor deviations = pumice::sqrt(add(means(call, square(centred)), epsilon_));
    return {divide(centred, deviations), deviations};
  }

  /// Like `x`, with the mean of each element's batch and group.
  Tensor means(const Call& call, const Tensor& x) const {
    Tensor pooled = sparse::global_pool(x, call.input_voxels(), Pooling::average);
    if (groups_ < channels_) {
      const Shape grouped{pooled.shape(0), groups_, channels_ / groups_};
      pooled =
          reshape(broadcast_to(mean(reshape(pooled, grouped), 2, true), grouped), pooled.shape());
    }
    return spread_batches(pooled, call.input_voxels());
  }

  std::int64_t channels_;
  std::int64_t groups_;
  double epsilon_;
};

const OpFamily batches_family{
    {"broadcast", 1, make_op<Broadcast>()},
    {"instance_norm", 1, make_op<InstanceNorm>()},
};

}  // namespace
}  // namespace pumice::detail::graph
