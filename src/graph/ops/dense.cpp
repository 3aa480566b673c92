// Ops on every cell of a grid. A dense convolution is a sparse one whose voxels fill the grid, so
// it runs on the same tuned contractions, with the same epilogues.

#include <algorithm>
#include <mutex>

#include <pumice/ops/creation.hpp>
#include <pumice/views.hpp>

#include "core/mutex.hpp"
#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "graph/ops/channels.hpp"
#include "graph/ops/conv.hpp"
#include "sparse/dense_grid.hpp"
#include "sparse/maps/window.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

constexpr int plane_axes = 2;

/// The grid of the first input, which must be a plane: [batches, height, width].
Shape plane_of(ForwardCall& call) {
  const Shape& shape = call.input().shape();
  if (shape.size() != plane_axes + 2) {
    fail(ErrorKind::value, call.name(), ": got a dense value of shape ", shape,
         "; expected [batches, height, width, channels]");
  }
  return {shape.begin(), shape.end() - 1};
}

/// A dense plane, with the first axis of the voxels folded into the channels as `c * depth + d`.
class BirdsEyeView final : public Op {
 public:
  explicit BirdsEyeView(NodeReader& reader)
      : depth_(reader.attributes().integer("depth", 1, max_stored_channels)) {
    const Type voxels = reader.input(0, Rows::voxels).type;
    if (reader.graph().dims != plane_axes + 1) {
      fail(ErrorKind::file, "the voxels have ", reader.graph().dims, " axes; expected 3");
    }
    reader.add_output(
        reader.on_new_grid(Rows::dense, {voxels.grid, 0}).with_channels(voxels.channels * depth_));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    const Tensor& features = call.input();
    const Stream& stream = op_stream(call.name(), features);
    const Shape shape = dense_shape(call.name(), call.input_voxels(), call.run().geometry.batches(),
                                    features.shape(1));
    if (shape[1] != depth_) {
      fail(ErrorKind::value, call.name(), ": the grid's first axis has ", shape[1],
           " cells here; expected ", depth_, ", so give the input the extent that the model needs");
    }
    const Tensor view =
        zeros({shape[0], shape[2], shape[3], shape[4], depth_}, features.dtype(), stream.device());
    move_dense(stream, call.input_voxels(), transpose(view, {0, 4, 1, 2, 3}),
               with_dense_rows(features), true);
    call.set_output(reshape(view, {shape[0], shape[2], shape[3], shape[4] * depth_}));
  }

 private:
  std::int64_t depth_;
};

class ZeroPad final : public Op {
 public:
  explicit ZeroPad(NodeReader& reader)
      : before_(reader.read_per_axis("before", 0, plane_axes)),
        after_(reader.read_per_axis("after", 0, plane_axes)) {
    reader.input(0, Rows::dense);
    reader.add_output(reader.on_new_grid(Rows::dense));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    const Tensor& input = call.input();
    const Shape plane = plane_of(call);
    Shape shape = input.shape();
    for (int axis = 0; axis < plane_axes; ++axis) shape[1 + axis] += before_[axis] + after_[axis];
    const Tensor padded = zeros(shape, input.dtype(), input.device());
    slice(slice(padded, 1, before_[0], before_[0] + plane[1]), 2, before_[1], before_[1] + plane[2])
        .assign(input);
    call.set_output(padded);
  }

 private:
  std::vector<int> before_;
  std::vector<int> after_;
};

/// The map between two full grids. Layers with one geometry share it for as long as any holds it.
class FullMap {
 public:
  struct Key {
    Device device;
    Shape inputs;
    Shape outputs;
    MapKind kind;
    GridWindow window;
    friend bool operator==(const Key&, const Key&) = default;
  };

  FullMap(const Key& wanted, const MapSpec& spec) : key(wanted), map(build(wanted, spec)) {}

  static std::shared_ptr<const FullMap> find(const Key& key, const MapSpec& spec) {
    static auto& mutex = *new Mutex;
    static auto& known = *new std::vector<std::weak_ptr<const FullMap>>;
    const std::scoped_lock lock(mutex);
    std::erase_if(known, [](const auto& entry) { return entry.expired(); });
    for (const auto& entry : known) {
      if (auto found = entry.lock(); found && found->key == key) return found;
    }
    auto made = std::make_shared<const FullMap>(key, spec);
    known.push_back(made);
    return made;
  }

  const Key key;
  const sparse::KernelMap map;

 private:
  static sparse::KernelMap build(const Key& key, const MapSpec& spec) {
    const Stream& stream = current_stream(key.device);
    const sparse::Coordinates outputs = all_cells("dense_conv", stream, key.outputs);
    return build_map(spec, all_cells("dense_conv", stream, key.inputs), &outputs);
  }
};

class DenseConv final : public Op {
 public:
  DenseConv(NodeReader& reader, MapKind kind) : weights_(reader, plane_axes) {
    const Type input = reader.input(0, Rows::dense).type;
    if (!reader.graph().is_stored) fail(ErrorKind::value, "this op takes only stored parameters");
    spec_ = {kind,
             {weights_.size(), reader.read_per_axis("stride", 1, plane_axes),
              reader.read_per_axis("padding", 0, plane_axes),
              reader.read_per_axis("dilation", 1, plane_axes)}};
    window_ = checked_window(reader.name(), spec_.window, plane_axes);
    if (kind == MapKind::transposed) extra_ = reader.read_per_axis("output_padding", 0, plane_axes);
    keeps_grid_ = std::ranges::all_of(extra_, [](int cells) { return cells == 0; }) &&
                  std::ranges::all_of(window_.axis, [](const GridWindow::Axis& axis) {
                    return axis.stride == 1 && (axis.size - 1) * axis.dilation == 2 * axis.padding;
                  });
    Type output = input;
    if (reader.attributes().find("onto") != nullptr) {
      const Value& onto = reader.named_by("onto");
      if (onto.type.rows != Rows::dense) {
        fail(ErrorKind::file, "'onto' names ", in_quotes(onto.name), ", which is not dense");
      }
      output.grid = onto.type.grid;
    } else if (!keeps_grid_) {
      output = reader.on_new_grid(Rows::dense);
    }
    reader.add_output(output.with_channels(weights_.out_channels()));
  }

  Reach reach() const override { return Reach::cloud; }
  Placement placement() const override { return Placement::given; }
  Epilogue own_epilogue() const override { return weights_.epilogue(); }
  bool accepts(const Epilogue& epilogue) const override { return !epilogue.multiplies; }

  std::any prepare(Device device, DType dtype) const override {
    return Prepared{weights_.stored_filter(device, dtype), std::make_shared<LatestMap>()};
  }

  void forward(ForwardCall& call) const override {
    const Shape inputs = plane_of(call);
    const Shape outputs = output_plane(call.name(), inputs);
    call.declare_rows(outputs);
    const auto& [filter, latest] = std::any_cast<const Prepared&>(call.prepared());
    if (inputs[0] == 0) return;
    const sparse::ConvOptions options = weights_.options(call);
    if (keeps_grid_ && window_.taps() == 1) {
      sparse::linear(as_rows(call.input()), filter, options);
      return;
    }
    const auto full = latest->get({call.run().device, inputs, outputs, spec_.kind, window_}, spec_);
    sparse::conv(as_rows(call.input()), filter, full->map, options);
  }

 private:
  /// Keeps a layer's map from one run to the next.
  class LatestMap {
   public:
    std::shared_ptr<const FullMap> get(const FullMap::Key& key, const MapSpec& spec) {
      const std::scoped_lock lock(mutex_);
      if (map_ == nullptr || map_->key != key) map_ = FullMap::find(key, spec);
      return map_;
    }

   private:
    Mutex mutex_;
    std::shared_ptr<const FullMap> map_;
  };

  struct Prepared {
    sparse::Filter filter;
    std::shared_ptr<LatestMap> latest;
  };

  Shape output_plane(std::string_view op, const Shape& inputs) const {
    count_cells(op, inputs);
    const std::vector<int> given(inputs.begin() + 1, inputs.end());
    const std::vector<int> extent =
        spec_.kind == MapKind::transposed
            ? fine_extent(op, window_, given)
            : coarse_extent(op, window_, given, sparse::OutputRule::reached);
    const Shape outputs{inputs[0], std::int64_t{extent[0]} + extra_[0],
                        std::int64_t{extent[1]} + extra_[1]};
    count_cells(op, outputs);
    return outputs;
  }

  ConvWeights weights_;
  MapSpec spec_;
  GridWindow window_;
  /// The cells that a transposed convolution adds at the end of each axis.
  std::vector<int> extra_{0, 0};
  bool keeps_grid_;
};

const OpFamily dense_family{
    {"birds_eye_view", 1, make_op<BirdsEyeView>()},
    {"zero_pad", 1, make_op<ZeroPad>()},
    {"dense_conv", 1, make_op<DenseConv>(MapKind::strided)},
    {"dense_transposed_conv", 1, make_op<DenseConv>(MapKind::transposed)},
};

}  // namespace
}  // namespace pumice::detail::graph
