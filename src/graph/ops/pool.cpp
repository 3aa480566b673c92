// Pools over a window, their inverse, and pools over each batch.

#include <pumice/sparse/pooling.hpp>

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "sparse/pool_into.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

using sparse::Pooling;

enum class Direction : std::uint8_t { forward, inverse, transposed };

/// Unpooling is the sum over the inverse of an earlier layer's map.
class Pool final : public Op {
 public:
  Pool(NodeReader& reader, Pooling pooling, Direction direction = Direction::forward)
      : pooling_(pooling) {
    reader.attributes().at("size");
    const std::vector<int> size = reader.read_per_axis("size", 1);
    MapKind kind = reader.live_flag("submanifold") ? MapKind::submanifold : MapKind::strided;
    if (direction == Direction::transposed) kind = MapKind::transposed;
    reader.add_output(direction == Direction::inverse ? reader.use_inverse(size)
                                                      : reader.use_window(kind, size));
  }

  Reach reach() const override { return Reach::window; }
  Placement placement() const override { return Placement::given; }
  Saved saved() const override { return {.inputs = {0}}; }
  bool accepts(const Epilogue& epilogue) const override { return !epilogue.multiplies; }

  void forward(ForwardCall& call) const override {
    std::optional<Tensor> residual = call.operand();
    if (residual) residual = with_dense_rows(*residual);
    op_stream(call.name(), call.input(), residual, call.scale(), call.bias());
    pool_into(call.output(), call.input(), *call.map(), pooling_,
              {.scale = call.scale() ? call.scale()->data() : nullptr,
               .bias = call.bias() ? call.bias()->data() : nullptr,
               .residual = residual ? residual->data() : nullptr,
               .residual_stride = residual ? residual->strides()[0] : 0,
               .activation = call.epilogue().activation});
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

const OpFamily pool_family{
    {"max_pool", 1, make_op<Pool>(Pooling::max)},
    {"average_pool", 1, make_op<Pool>(Pooling::average)},
    {"sum_pool", 1, make_op<Pool>(Pooling::sum)},
    {"unpool", 1, make_op<Pool>(Pooling::sum, Direction::inverse)},
    {"transposed_sum_pool", 1, make_op<Pool>(Pooling::sum, Direction::transposed)},
    {"global_sum_pool", 1, make_op<GlobalPool>(Pooling::sum)},
    {"global_max_pool", 1, make_op<GlobalPool>(Pooling::max)},
    {"global_average_pool", 1, make_op<GlobalPool>(Pooling::average)},
};

}  // namespace
}  // namespace pumice::detail::graph
