// Activations, sums and products.

#include "graph/ops/channels.hpp"

#include <array>
#include <limits>

#include <pumice/ops/elementwise.hpp>
#include <pumice/sparse/rearrange.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {

Tensor as_rows(const Tensor& value) {
  return value.ndim() == 2 ? value : reshape(value, {-1, value.shape().back()});
}

std::vector<double> stored_values(const Parameter& parameter) {
  if (!parameter.stored) fail(ErrorKind::value, "this op takes only stored parameters");
  return parameter.stored->to_vector<double>();
}

Epilogue ChannelsOp::own_epilogue() const {
  Epilogue epilogue;
  extend(epilogue, source_);
  return epilogue;
}

void ChannelsOp::forward(ForwardCall& call) const {
  const Tensor source = with_dense_rows(as_rows(call.input(source_)));
  std::optional<Tensor> other = call.operand();
  if (other) other = with_dense_rows(as_rows(*other));
  const Tensor out = as_rows(call.output());
  if (source.dtype() == DType::float64) {
    // The kernel computes in float32. Of its ops, PyTorch's layers use only sums and ReLU.
    if (norm_ != RowNorm::none || !call.epilogue().is_sum_and_relu()) {
      fail(ErrorKind::type, call.name(), ": got float64 features; expected 32 bits or fewer");
    }
    out.assign(other ? add(source, *other) : source);
    if (call.epilogue().activates()) maximum(out, 0, out);
    return;
  }
  const Stream& stream = op_stream(call.name(), source, other, call.scale(), call.bias(), out);
  const std::int64_t rows = source.shape(0);
  if (rows == 0) return;
  submit(stream, ChannelsJob{.dtype = source.dtype(),
                             .rows = rows,
                             .channels = static_cast<int>(source.shape(1)),
                             .source = source.data(),
                             .source_stride = source.strides()[0],
                             .out = out.data(),
                             .out_stride = out.strides()[0],
                             .norm = norm_,
                             .epsilon = static_cast<float>(epsilon_),
                             .scale = call.scale() ? call.scale()->data<float>() : nullptr,
                             .bias = call.bias() ? call.bias()->data<float>() : nullptr,
                             .other = other ? other->data() : nullptr,
                             .other_stride = other ? other->strides()[0] : 0,
                             .other_step = other && other->shape(1) > 1 ? 1 : 0,
                             .multiplies = call.epilogue().multiplies,
                             .activation = call.epilogue().activation});
}

void ChannelsOp::backward(BackwardCall& call) const {
  if (norm_ != RowNorm::none) return Op::backward(call);
  const Tensor gradient = call.gradient();
  if (call.wants(source_)) call.add_gradient(source_, gradient);
}

namespace {

using Kind = Activation::Kind;

class Activate final : public ChannelsOp {
 public:
  Activate(NodeReader& reader, Kind kind) : activation_{kind} {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const auto read = [&](std::string_view key, float otherwise) {
      return static_cast<float>(reader.attributes().number(key, otherwise));
    };
    if (kind == Kind::leaky_relu) activation_.slope = read("slope", 0.01F);
    if (kind == Kind::elu) activation_.slope = read("alpha", 1);
    if (kind == Kind::clip) activation_ = {kind, 0, read("min", -infinity), read("max", infinity)};
    if (activation_.low > activation_.high) fail(ErrorKind::file, "'min' is greater than 'max'");
    reader.add_output(reader.input().type);
  }

 private:
  bool extend(Epilogue& epilogue, int /*position*/) const override {
    if (epilogue.activates()) return false;
    epilogue.activation = activation_;
    return true;
  }

  Activation activation_;
};

/// The sum or the product of two values on the same rows. One factor may have a single channel.
class Combine final : public ChannelsOp {
 public:
  Combine(NodeReader& reader, bool multiplies)
      : inputs_{reader.input(0), reader.input(1)}, multiplies_(multiplies) {
    const auto& [first, second] = inputs_;
    NodeReader::check_same_grid(first, second);
    source_ = first.type.channels < second.type.channels ? 1 : 0;
    if (first.type.channels != second.type.channels && inputs_[1 - source_].type.channels != 1) {
      fail(ErrorKind::file, "cannot multiply the ", first.type.channels, " channels of ",
           in_quotes(first.name), " by the ", second.type.channels, " of ", in_quotes(second.name));
    }
    reader.add_output(inputs_[source_].type);
  }

 private:
  bool extend(Epilogue& epilogue, int position) const override {
    const bool is_full_width = inputs_[position].type.channels == inputs_[source_].type.channels;
    if (epilogue.activates() || epilogue.operand >= 0 || !is_full_width) return false;
    epilogue.operand = inputs_[1 - position].id;
    epilogue.multiplies = multiplies_;
    return true;
  }

  std::array<Value, 2> inputs_;
  bool multiplies_;
};

/// The sum of values on different voxels, on the union of those.
class Merge final : public Op {
 public:
  explicit Merge(NodeReader& reader) {
    for (const int position : {0, 1}) reader.input(position, Rows::voxels);
    reader.add_output(reader.on_new_grid(Rows::voxels));
  }

  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::own; }

  void forward(ForwardCall& call) const override {
    const sparse::Added sum =
        sparse::add(call.input(0), call.input_voxels(0), call.input(1), call.input_voxels(1));
    call.set_output(sum.features, sum.from_first.outputs());
    call.set_note(Maps{sum.from_first, sum.from_second});
  }

  void backward(BackwardCall& call) const override {
    for (const int position : {0, 1}) {
      if (!call.wants(position)) continue;
      const sparse::KernelMap& map = std::any_cast<const Maps&>(call.note())[position];
      call.add_gradient(position, sparse::moved_gradient(call.gradient(), map));
    }
  }

 private:
  using Maps = std::array<sparse::KernelMap, 2>;
};

std::unique_ptr<const Op> make_sum(NodeReader& reader) {
  const Value& first = reader.input(0);
  const Value& second = reader.input(1);
  if (first.type.channels != second.type.channels) {
    fail(ErrorKind::file, "cannot add the ", first.type.channels, " channels of ",
         in_quotes(first.name), " to the ", second.type.channels, " of ", in_quotes(second.name));
  }
  if (first.type.grid != second.type.grid) return make_op<Merge>()(reader);
  return make_op<Combine>(false)(reader);
}

const OpFamily channels_family{
    {"add", 2, make_sum},
    {"multiply", 2, make_op<Combine>(true)},
    {"relu", 1, make_op<Activate>(Kind::relu)},
    {"leaky_relu", 1, make_op<Activate>(Kind::leaky_relu)},
    {"elu", 1, make_op<Activate>(Kind::elu)},
    {"clip", 1, make_op<Activate>(Kind::clip)},
    {"gelu", 1, make_op<Activate>(Kind::gelu)},
    {"gelu_tanh", 1, make_op<Activate>(Kind::gelu_tanh)},
    {"silu", 1, make_op<Activate>(Kind::silu)},
    {"mish", 1, make_op<Activate>(Kind::mish)},
    {"softplus", 1, make_op<Activate>(Kind::softplus)},
    {"sigmoid", 1, make_op<Activate>(Kind::sigmoid)},
    {"hard_sigmoid", 1, make_op<Activate>(Kind::hard_sigmoid)},
    {"hard_swish", 1, make_op<Activate>(Kind::hard_swish)},
    {"tanh", 1, make_op<Activate>(Kind::tanh)},
    {"exp", 1, make_op<Activate>(Kind::exp)},
};

}  // namespace
}  // namespace pumice::detail::graph
