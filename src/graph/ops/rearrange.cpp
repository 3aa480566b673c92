// Ops that move channels or rows, and compute nothing.

#include <pumice/ops/elementwise.hpp>
#include <pumice/sparse/rearrange.hpp>
#include <pumice/views.hpp>

#include "graph/call.hpp"
#include "graph/node_reader.hpp"

namespace pumice::detail::graph {
namespace {

class Concatenate final : public Op {
 public:
  explicit Concatenate(NodeReader& reader) : inputs_(reader.input_count()) {
    std::int64_t channels = 0;
    for (int position = 0; position < inputs_; ++position) {
      NodeReader::check_same_grid(reader.input(), reader.input(position));
      channels += reader.input(position).type.channels;
    }
    reader.add_output(reader.input().type.with_channels(channels));
  }

  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::concatenation; }

  void forward(ForwardCall& call) const override {
    std::int64_t first = 0;
    for (int position = 0; position < inputs_; ++position) {
      const Tensor& part = call.input(position);
      const Tensor columns = slice(call.output(), -1, first, first + part.shape(-1));
      if (part.data() != columns.data()) columns.assign(part);
      first += part.shape(-1);
    }
  }

  void backward(BackwardCall& call) const override {
    std::int64_t first = 0;
    for (int position = 0; position < inputs_; ++position) {
      const std::int64_t end = first + call.input_shape(position).back();
      if (call.wants(position)) call.add_gradient(position, slice(call.gradient(), -1, first, end));
      first = end;
    }
  }

 private:
  int inputs_;
};

class Columns final : public Op {
 public:
  explicit Columns(NodeReader& reader)
      : start_(reader.attributes().integer("start", 0, reader.input().type.channels - 1)),
        stop_(reader.attributes().integer("stop", start_ + 1, reader.input().type.channels)) {
    reader.add_output(reader.input().type.with_channels(stop_ - start_));
  }

  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::view; }
  void forward(ForwardCall& call) const override {
    call.set_output(slice(call.input(), -1, start_, stop_));
  }

 private:
  std::int64_t start_;
  std::int64_t stop_;
};

/// Keeps the rows whose score exceeds a threshold. A live graph may give a bool mask instead.
class Prune final : public Op {
 public:
  explicit Prune(NodeReader& reader) : has_mask_(reader.input(1).type.rows == Rows::points) {
    if (const Value& score = reader.input(1); !has_mask_) {
      NodeReader::check_same_grid(reader.input(0, Rows::voxels), score);
      if (score.type.channels != 1) {
        fail(ErrorKind::file, "the score ", in_quotes(score.name), " has ", score.type.channels,
             " channels; expected 1");
      }
      threshold_ = static_cast<float>(reader.attributes().number("threshold", 0));
    }
    reader.add_output(reader.on_new_grid(Rows::voxels));
  }

  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    const Tensor keep =
        has_mask_ ? call.input(1)
                  : pumice::greater(select(call.input(1), 1, 0).astype(DType::float32), threshold_);
    const sparse::Pruned pruned = sparse::prune(call.input(), call.input_voxels(), keep);
    call.set_output(pruned.features, pruned.map.outputs());
    call.set_note(pruned.map);
  }
  void backward(BackwardCall& call) const override {
    const auto& map = std::any_cast<const sparse::KernelMap&>(call.note());
    if (call.wants(0)) call.add_gradient(0, moved_gradient(call.gradient(), map));
  }

 private:
  bool has_mask_;
  float threshold_ = 0;
};

class ToDense final : public Op {
 public:
  explicit ToDense(NodeReader& reader) {
    reader.add_output(reader.on_new_grid(Rows::dense, {reader.input(0, Rows::voxels).type.grid}));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    call.set_output(to_dense(call.input(), call.input_voxels(), call.run().geometry.batches()));
  }
  void backward(BackwardCall& call) const override {
    call.add_gradient(0, to_dense_gradient(call.gradient(), call.input_voxels()));
  }
};

class FromDense final : public Op {
 public:
  explicit FromDense(NodeReader& reader) {
    reader.input(0, Rows::dense);
    reader.add_output(reader.on_new_grid(Rows::voxels));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    const sparse::Occupied cells = sparse::from_dense(call.input());
    call.set_output(cells.features, cells.coordinates);
    call.set_note(cells.coordinates);
  }
  void backward(BackwardCall& call) const override {
    const auto& voxels = std::any_cast<const sparse::Coordinates&>(call.note());
    call.add_gradient(0, to_dense(call.gradient(), voxels, call.input_shape()[0]));
  }
};

const OpFamily rearrange_family{
    {"concatenate", OpDefinition::any_count, make_op<Concatenate>()},
    {"columns", 1, make_op<Columns>()},
    {"prune", 2, make_op<Prune>()},
    {"to_dense", 1, make_op<ToDense>()},
    {"from_dense", 1, make_op<FromDense>()},
};

}  // namespace
}  // namespace pumice::detail::graph
