// Attention within patches of serialized voxels.

#include <cmath>
#include <limits>

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "kernels/attention/job.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

constexpr int max_patch_size = 1 << 16;

/// The CPU has no kernels that read 16 bits.
DType kernel_dtype(const Tensor& features) {
  return features.device().is_host() ? DType::float32 : features.dtype();
}

/// Takes the queries, keys and values side by side, and the order of the rows. In a live graph, a
/// second output holds the softmaxes' log sums, which the gradients need.
class PatchAttention final : public Op {
 public:
  explicit PatchAttention(NodeReader& reader)
      : heads_(static_cast<int>(reader.attributes().integer("heads", 1, max_stored_channels))),
        patch_size_(static_cast<int>(reader.attributes().integer("patch_size", 1, max_patch_size))),
        gives_log_sums_(!reader.graph().is_stored) {
    const Type type = reader.input(0, Rows::voxels).type;
    if (reader.graph().is_stored) reader.order(1);
    head_size_ = static_cast<int>(type.channels / 3 / heads_);
    if (type.channels % (3 * heads_) != 0 || head_size_ < 1 || head_size_ > max_head_size) {
      fail(ErrorKind::file, "got ", type.channels,
           " channels; expected queries, keys and values for ", heads_, " heads of 1 to ",
           max_head_size, " channels each");
    }
    scale_ = static_cast<float>(reader.attributes().positive("scale", 1 / std::sqrt(head_size_)));
    if (!std::isnormal(scale_)) fail(ErrorKind::file, "float32 cannot hold 'scale'");
    reader.add_output(type.with_channels(type.channels / 3));
    if (gives_log_sums_) reader.add_output({type.rows, type.grid, heads_, DType::float32});
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::given; }
  Saved saved() const override {
    return gives_log_sums_ ? Saved{.inputs = {0, 1}, .outputs = {0, 1}} : Saved{};
  }

  void forward(ForwardCall& call) const override {
    const Tensor& out = call.output();
    const DType dtype = kernel_dtype(out);
    const Tensor result = dtype == out.dtype() ? out : empty(out.shape(), dtype, out.device());
    attend(call, result,
           [&](const Stream& stream, const AttentionJob& job) { submit(stream, job); });
    if (dtype != out.dtype()) out.assign(result);
  }

  void backward(BackwardCall& call) const override {
    const DType dtype = kernel_dtype(call.input());
    const Tensor given = call.gradient().astype(dtype).contiguous();
    const Tensor room = call.total(0)
                            ? empty(call.input_shape(), call.input().dtype(), given.device())
                            : call.room_for_total(0);
    const Tensor gradient =
        dtype == room.dtype() ? room : empty(room.shape(), dtype, room.device());
    const Tensor dots = empty(call.output(1).shape(), DType::float32, room.device());
    attend(call, call.output().astype(dtype), [&](const Stream& stream, AttentionJob job) {
      job.out_gradient = given.data();
      job.qkv_gradient = gradient.data();
      job.dots = dots.data<float>();
      for (const AttentionPass pass :
           {AttentionPass::query_gradient, AttentionPass::key_gradient}) {
        job.pass = pass;
        submit(stream, job);
      }
    });
    if (dtype != room.dtype()) room.assign(gradient);
    call.add_gradient(0, room);
  }

 private:
  /// Calls `use(stream, job)` with the job of the forward pass, unless there are no rows.
  template <class Use>
  void attend(Call& call, const Tensor& out, const Use& use) const {
    if (out.dtype() == DType::float64 || call.input().dtype() == DType::float64) {
      fail(ErrorKind::type, call.name(), ": got float64 features; expected 32 bits or fewer");
    }
    const Tensor qkv = in_whole_vectors(call.input().astype(out.dtype()), 1);
    const std::int64_t rows = qkv.shape(0);
    check_tensor(call.name(), "order", call.input(1), {rows}, DType::int32);
    const Tensor order = call.input(1).contiguous();
    const Stream& stream = op_stream(call.name(), qkv, order, out);
    float* const log_sums = gives_log_sums_ ? call.output(1).data<float>() : nullptr;
    if (rows == 0) return;
    CoordinateSet& voxels = CoordinateSet::of(call.input_voxels());
    const std::int64_t batches = voxels.batch_count(call.name(), {});
    // A bound on the tiles of any kernel, whose numbers have 31 bits.
    if ((rows + batches * ceil_div(patch_size_, 16)) * heads_ > std::numeric_limits<int>::max()) {
      fail(ErrorKind::value, call.name(), ": ", rows, " voxels in ", batches,
           " batches are too many for ", heads_, " heads");
    }
    const Tensor starts = batches > 1 ? empty({batches + 1}, DType::int32, out.device()) : Tensor();
    if (batches > 1) {
      for_each_item(stream, batches + 1,
                    FindBatchStarts{voxels.cells(stream), order.data<std::int32_t>(),
                                    static_cast<std::uint32_t>(rows), starts.data<std::int32_t>()});
    }
    use(stream, AttentionJob{.dtype = out.dtype(),
                             .allow_tf32 = call.run().allow_tf32,
                             .rows = static_cast<int>(rows),
                             .heads = heads_,
                             .head_size = head_size_,
                             .patch_size = patch_size_,
                             .scale = scale_,
                             .order = order.data<std::int32_t>(),
                             .batches = static_cast<int>(batches),
                             .batch_starts = batches > 1 ? starts.data<std::int32_t>() : nullptr,
                             .qkv = qkv.data(),
                             .qkv_stride = qkv.strides()[0],
                             .out = out.data(),
                             .out_stride = out.strides()[0],
                             .log_sums = log_sums});
  }

  int heads_;
  int patch_size_;
  bool gives_log_sums_;
  int head_size_ = 0;
  float scale_ = 0;
};

const OpFamily attention_family{{"patch_attention", 2, make_op<PatchAttention>()}};

}  // namespace
}  // namespace pumice::detail::graph
