// Pools over a window, and over each batch.

#include <pumice/sparse/pooling.hpp>

#include "graph/call.hpp"
#include "graph/node_reader.hpp"

namespace pumice::detail::graph {
namespace {

using sparse::Pooling;

class Pool final : public Op {
 public:
  Pool(NodeReader& reader, Pooling pooling) : pooling_(pooling) {
    reader.attributes().at("size");
    const MapKind kind = reader.live_flag("submanifold") ? MapKind::submanifold : MapKind::strided;
    reader.add_output(reader.use_window(kind, reader.read_per_axis("size", 1)));
  }

  Reach reach() const override { return Reach::window; }
  Placement placement() const override { return Placement::own; }
  Saved saved() const override { return {.inputs = {0}}; }

  void forward(ForwardCall& call) const override {
    call.set_output(sparse::pool(call.input(), *call.map(), pooling_));
  }
  void backward(BackwardCall& call) const override {
    call.add_gradient(0, pool_gradient(call.input(), call.gradient(), *call.map(), pooling_));
  }

 private:
  Pooling pooling_;
};

class GlobalPool final : public Op {
 public:
  GlobalPool(NodeReader& reader, Pooling pooling) : pooling_(pooling) {
    reader.input(0, Rows::voxels);
    // Every value with a row for each batch has the same rows.
    reader.add_output(reader.on_new_grid(Rows::batches, {0}));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }
  Saved saved() const override { return {.inputs = {0}}; }

  void forward(ForwardCall& call) const override {
    call.set_output(sparse::global_pool(call.input(), call.input_voxels(), pooling_,
                                        call.run().geometry.batches()));
  }
  void backward(BackwardCall& call) const override {
    call.add_gradient(
        0, global_pool_gradient(call.input(), call.gradient(), call.input_voxels(), pooling_));
  }

 private:
  Pooling pooling_;
};

const OpFamily family{
    {"max_pool", 1, make_op<Pool>(Pooling::max)},
    {"average_pool", 1, make_op<Pool>(Pooling::average)},
    {"global_max_pool", 1, make_op<GlobalPool>(Pooling::max)},
    {"global_average_pool", 1, make_op<GlobalPool>(Pooling::average)},
};

}  // namespace
}  // namespace pumice::detail::graph
