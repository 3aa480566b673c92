// Rotary encoding of each voxel's cell, in the queries and keys of an attention layer.

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "kernels/rows/job.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

class Rotary final : public Op {
 public:
  explicit Rotary(NodeReader& reader)
      : channels_(static_cast<int>(reader.input(0, Rows::voxels).type.channels)),
        heads_(static_cast<int>(reader.attributes().integer("heads", 1, max_channels))),
        base_(reader.attributes().number("base", 100)) {
    if (base_ < 1) fail(ErrorKind::file, "the base is ", base_, "; expected at least 1");
    if (reader.graph().dims > 0) pairs_per_axis(reader.graph().dims);
    reader.add_output(reader.input().type);
  }

  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::given; }

  void forward(ForwardCall& call) const override { turn(call, call.input(), 1, call.output()); }

  void backward(BackwardCall& call) const override {
    const Tensor& gradient = call.gradient();
    const Tensor share = call.total(0)
                             ? empty(gradient.shape(), gradient.dtype(), gradient.device())
                             : call.room_for_total(0);
    turn(call, gradient, -1, share);
    call.add_gradient(0, share);
  }

 private:
  int pairs_per_axis(int dims) const {
    const int multiple = 3 * heads_ * 2 * dims;
    if (channels_ == 0 || channels_ % multiple != 0) {
      fail(ErrorKind::value, "got ", channels_, " channels for the queries, keys and values of ",
           heads_, " heads; rotary encoding on ", dims, " axes needs heads of a multiple of ",
           2 * dims, " channels");
    }
    return channels_ / multiple;
  }

  void turn(const Call& call, const Tensor& features, float direction, const Tensor& out) const {
    CoordinateSet& voxels = CoordinateSet::of(call.input_voxels());
    const Stream& stream = op_stream(call.name(), features, call.input_voxels().indices(), out);
    check_features(call.name(), "features", features, voxels.rows);
    const int half = pairs_per_axis(voxels.dims);
    const int pairs = half * voxels.dims;
    const Tensor dense = with_dense_rows(features);
    const Tensor table = empty({voxels.rows, pairs, 2}, sum_dtype(dense.dtype()), dense.device());
    visit_float(dense.dtype(), [&]<class T>() {
      using Sum = SumOf<T>;
      auto* turns = static_cast<Turn<Sum>*>(table.data());
      for_each_row(
          stream, voxels.rows * pairs, 1, 100,
          TabulateTurns<T>{voxels.cells(stream), half, static_cast<Sum>(base_), direction, turns});
      for_each_row(stream, voxels.rows, channels_, 8,
                   TurnPairs<T>{row_array<const T>(dense),
                                {turns, pairs},
                                row_array<T>(out),
                                channels_ / 3 * 2,
                                half,
                                2 * pairs});
    });
  }

  int channels_;
  int heads_;
  double base_;
};

const OpFamily rotary_family{{"rotary", 1, make_op<Rotary>()}};

}  // namespace
}  // namespace pumice::detail::graph
