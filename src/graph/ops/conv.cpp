// Convolutions over kernel maps, and linear layers.

#include "graph/ops/conv.hpp"

#include <pumice/views.hpp>

#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "graph/ops/channels.hpp"
#include "sparse/rows.hpp"

namespace pumice::detail::graph {
namespace {

enum class Form : std::uint8_t { linear, submanifold, strided, transposed, inverse };

Type read_geometry(NodeReader& reader, Form form, const std::vector<int>& size, bool has_one_tap) {
  switch (form) {
    case Form::linear: break;
    case Form::submanifold:
      if (!has_one_tap) return reader.use_window(MapKind::submanifold, size);
      reader.read_window(MapKind::submanifold, size);
      break;
    case Form::strided: return reader.use_window(MapKind::strided, size);
    case Form::transposed: return reader.use_window(MapKind::transposed, size);
    case Form::inverse: return reader.use_inverse(size);
  }
  return reader.input().type;
}

/// Whether the node has only some of its window's taps. Its weight then has one axis for them.
bool lists_taps(NodeReader& reader, Form form) {
  return form != Form::linear && form != Form::inverse &&
         reader.attributes().find("taps") != nullptr;
}

int kernel_axes(NodeReader& reader, Form form) {
  if (form == Form::linear) return 0;
  return lists_taps(reader, form) ? 1 : reader.graph().dims;
}

class Conv final : public Op {
 public:
  Conv(NodeReader& reader, Form form)
      : weights_(reader, kernel_axes(reader, form)), allows_tf32_(reader.live_flag("allow_tf32")) {
    const bool is_listed = lists_taps(reader, form);
    const bool has_one_tap = !is_listed && weights_.taps() == 1;
    has_map_ = form != Form::linear && (form != Form::submanifold || !has_one_tap);
    if (is_listed) reader.attributes().at("size");
    const std::vector<int> size = is_listed ? reader.read_per_axis("size", 1) : weights_.size();
    const Type type = read_geometry(reader, form, size, has_one_tap);
    if (is_listed && std::ssize(reader.map_spec().taps) != weights_.taps()) {
      fail(ErrorKind::file, "the weight has ", weights_.taps(), " taps, but 'taps' lists ",
           reader.map_spec().taps.size());
    }
    if (has_map_) reader.mark_map_convolved();
    reader.add_output(type.with_channels(weights_.out_channels()));
  }

  Reach reach() const override { return has_map_ ? Reach::window : Reach::row; }
  Placement placement() const override { return Placement::given; }
  Saved saved() const override { return {.inputs = {0}}; }

  Epilogue own_epilogue() const override { return weights_.epilogue(); }
  bool accepts(const Epilogue& epilogue) const override { return !epilogue.multiplies; }

  std::any prepare(Device device, DType dtype) const override {
    return weights_.stored_filter(device, dtype);
  }

  void forward(ForwardCall& call) const override {
    sparse::ConvOptions options = weights_.options(call);
    options.allow_tf32 |= allows_tf32_;
    if (has_map_) {
      sparse::conv(call.input(), filter(call), *call.map(), options);
    } else {
      sparse::linear(as_rows(call.input()), filter(call), options);
    }
  }

  void backward(BackwardCall& call) const override {
    const Tensor gradient = call.gradient().contiguous();
    const sparse::Filter filter = this->filter(call);
    if (call.wants(0)) {
      const sparse::GradientOptions options{
          .residual = call.total(0), .out = call.room_for_total(0), .allow_tf32 = allows_tf32_};
      call.set_total(0, has_map_ ? conv_feature_gradient(gradient, filter, *call.map(), options)
                                 : linear_feature_gradient(gradient, filter, options));
    }
    if (const std::optional<Tensor> out = call.room_for(weights_.weight())) {
      const sparse::GradientOptions options{.out = weights_.taps_first(*out),
                                            .allow_tf32 = allows_tf32_};
      has_map_ ? conv_filter_gradient(call.input(), gradient, filter, *call.map(), options)
               : linear_filter_gradient(call.input(), gradient, filter, options);
    }
    if (const std::optional<Tensor> out = call.room_for(weights_.bias())) {
      out->assign(sparse::bias_gradient(gradient));
    }
  }

 private:
  sparse::Filter filter(const Call& call) const {
    return weights_.weight().stored ? std::any_cast<sparse::Filter>(call.prepared())
                                    : weights_.live_filter(call);
  }

  ConvWeights weights_;
  bool allows_tf32_;
  bool has_map_ = false;
};

const OpFamily conv_family{
    {"linear", 1, make_op<Conv>(Form::linear)},
    {"submanifold_conv", 1, make_op<Conv>(Form::submanifold)},
    {"strided_conv", 1, make_op<Conv>(Form::strided)},
    {"transposed_conv", 1, make_op<Conv>(Form::transposed)},
    {"inverse_conv", 1, make_op<Conv>(Form::inverse)},
};

}  // namespace

ConvWeights::ConvWeights(NodeReader& reader, int kernel_axes)
    : name_(reader.name()),
      groups_(static_cast<int>(reader.attributes().integer("groups", 1, max_channels, 1))),
      weight_(reader.parameter("weight")),
      is_out_first_(reader.live_flag("out_first")) {
  check_weight(reader.input(), kernel_axes, reader.graph().is_stored);
  size_.assign(weight_.shape.begin(), weight_.shape.begin() + kernel_axes);
  for (const int taps : size_) taps_ *= taps;
  bias_ = reader.find_parameter("bias", {out_channels()});
}

void ConvWeights::check_weight(const Value& input, int kernel_axes, bool is_stored) const {
  const Shape& shape = weight_.shape;
  const std::int64_t channels = input.type.channels;
  if (!is_stored && shape.size() == kernel_axes + 2 && shape[kernel_axes] * groups_ != channels) {
    fail(ErrorKind::value, "got ", channels, " channels; expected ", shape[kernel_axes] * groups_);
  }
  if (shape.size() != kernel_axes + 2 || shape[kernel_axes] != channels / groups_) {
    fail(ErrorKind::file, "the weight has shape ", shape, "; expected ", kernel_axes,
         " kernel sizes and then [", channels / groups_, ", out], since ", in_quotes(input.name),
         " has ", channels, " channels");
  }
  if (channels % groups_ != 0 || out_channels() % groups_ != 0) {
    fail(ErrorKind::file, groups_, " groups do not divide both ", channels, " and ", out_channels(),
         " channels");
  }
}

Epilogue ConvWeights::epilogue() const {
  return {.bias = bias_ && bias_->stored ? stored_values(*bias_) : std::vector<double>()};
}

sparse::Filter ConvWeights::stored_filter(Device device, DType dtype) const {
  if (dtype == DType::float16 && !is_within(*weight_.stored, largest_float16)) {
    fail(ErrorKind::value, "layer ", in_quotes(name_),
         " has a weight that float16 cannot hold; use bfloat16 or float32");
  }
  return {taps_first(*weight_.stored).to(device).astype(dtype), groups_};
}

sparse::Filter ConvWeights::live_filter(const Call& call) const {
  const Tensor weight = call.parameter(weight_).value();
  const bool casts = call.run().casts_weights && weight.dtype() != DType::float64;
  return {taps_first(weight), groups_, casts ? call.run().dtype : weight.dtype()};
}

Tensor ConvWeights::taps_first(const Tensor& weight) const {
  if (!is_out_first_) return reshape(weight, {taps_, -1, out_channels()});
  return transpose(reshape(weight, {out_channels(), taps_, -1}), {1, 2, 0});
}

sparse::ConvOptions ConvWeights::options(ForwardCall& call) const {
  const std::optional<Tensor> residual = call.operand();
  std::optional<Tensor> bias = weight_.stored ? call.bias() : call.parameter(bias_);
  // MinkowskiEngine's is [1, out].
  if (bias && bias->ndim() == 2) bias = reshape(*bias, {-1});
  return {.scale = call.scale(),
          .bias = std::move(bias),
          .residual = residual ? std::optional(as_rows(*residual)) : std::nullopt,
          .out = as_rows(call.output()),
          .allow_tf32 = call.run().allow_tf32,
          .activation = call.epilogue().activation};
}

}  // namespace pumice::detail::graph
