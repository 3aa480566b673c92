// Ops that move rows by a caller's index, as between points and voxels. Only PyTorch's layers use
// them.

#include <algorithm>
#include <array>

#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "sparse/edge_list.hpp"
#include "sparse/pool_into.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

using sparse::Pooling;

/// A weighted link from each row of an index [count, width] to the rows that it names among
/// `targets`. Any number that is no such row names none. Nothing here waits.
class Links {
 public:
  Links(Call& call, std::int64_t targets) : stream_(op_stream(call.name(), call.input(1))) {
    const Tensor& index = call.input(1);
    if (index.dtype() != DType::int32 && index.dtype() != DType::int64) {
      fail(ErrorKind::type, call.name(), ": the index is ", index.dtype(),
           "; expected int32 or int64");
    }
    if (index.ndim() != 2 || index.shape(1) == 0 || std::max(index.size(), targets) > max_rows) {
      fail(ErrorKind::value, call.name(), ": the index has the shape ", index.shape(), " for ",
           targets, " rows; expected [count, 1 or more], with up to ", max_rows, " of either");
    }
    const Device device = index.device();
    list_ = {reshape(index, {index.size()}).contiguous(),
             zeros({index.size()}, DType::uint8, device),
             arange(0, index.size() + 1, index.shape(1), DType::int64, device),
             targets,
             {}};
    if (const Tensor& weights = call.input(2); weights.size() > 0) {
      op_stream(call.name(), index, weights);
      check_tensor(call.name(), "the weights", weights, index.shape(), weights.dtype());
      weights_ = reshape(weights, {index.size()}).astype(sum_dtype(call.run().dtype)).contiguous();
    }
  }

  /// Its outputs are the index's rows, or else the targets.
  std::unique_ptr<TapTable> table(bool gathers) const {
    if (!gathers) return link_inverted(stream_, list_, weights_);
    const DeviceFindings unread(stream_);
    const LinkedRows linked =
        link_rows(stream_, list_.from_row(0), list_.rows(), list_.index.size(), unread.words());
    return std::make_unique<TapTable>(stream_, linked.entries, list_.sources, list_.window,
                                      linked.links, weights_);
  }

 private:
  Stream stream_;
  EdgeList list_{};
  Tensor weights_;
};

/// Takes features, an index and optional weights; to scatter, also any tensor with a row for each
/// output. Only the features have a gradient.
class MoveRows final : public Op {
 public:
  MoveRows(NodeReader& reader, bool gathers) : gathers_(gathers) {
    constexpr std::array poolings{Pooling::sum, Pooling::average, Pooling::max};
    pooling_ = poolings.at(reader.attributes().choice("pooling", {"sum", "average", "max"}));
    reader.add_output(reader.on_new_grid(Rows::points));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }
  Saved saved() const override {
    return {.inputs = pooling_ == Pooling::max ? std::vector{0, 1, 2} : std::vector{1, 2}};
  }

  void forward(ForwardCall& call) const override {
    const Tensor& features = call.input();
    op_stream(call.name(), features, call.input(1));
    check_features(call.name(), "features", features, -1);
    const std::int64_t targets = call.input(gathers_ ? 0 : 3).shape(0);
    const std::unique_ptr<TapTable> table = Links(call, targets).table(gathers_);
    check_features(call.name(), "features", features, table->inputs);
    const Tensor out = empty({table->rows, features.shape(1)}, features.dtype(), features.device());
    pool_into(out, features, *table, pooling_, {});
    call.set_output(out);
    call.set_note(targets);
  }

  void backward(BackwardCall& call) const override {
    if (!call.wants(0)) return;
    const Links links(call, std::any_cast<std::int64_t>(call.note()));
    call.add_gradient(
        0, pool_gradient(pooling_ == Pooling::max ? call.input() : Tensor(), call.gradient(),
                         *links.table(gathers_), *links.table(!gathers_), pooling_));
  }

 private:
  bool gathers_;
  Pooling pooling_ = Pooling::sum;
};

const OpFamily indexed_rows_family{
    {.name = "gather_rows", .inputs = 3, .make = make_op<MoveRows>(true), .is_in_files = false},
    {.name = "scatter_rows", .inputs = 4, .make = make_op<MoveRows>(false), .is_in_files = false},
};

}  // namespace
}  // namespace pumice::detail::graph
