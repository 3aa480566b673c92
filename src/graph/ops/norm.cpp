// Norms, and the scale and shift that follow them.

#include <algorithm>
#include <cmath>

#include <pumice/sparse/batch_norm.hpp>

#include "graph/call.hpp"
#include "graph/node_reader.hpp"
#include "graph/ops/channels.hpp"

namespace pumice::detail::graph {
namespace {

/// A scale and a shift for each channel: alone, after a norm of each row, or with a batch norm's
/// running statistics folded in.
class Affine final : public ChannelsOp {
 public:
  enum class Form : std::uint8_t { plain, layer_norm, batch_norm };

  Affine(NodeReader& reader, Form form) {
    const Type type = reader.input().type;
    const auto read = [&](std::string_view role) {
      const std::optional<Parameter> found = reader.find_parameter(role, {type.channels});
      return found ? stored_values(*found) : std::vector<double>();
    };
    scale_ = read("weight");
    shift_ = read("bias");
    if (form != Form::plain) epsilon_ = reader.attributes().positive("epsilon", 1e-5);
    if (form == Form::layer_norm) norm_ = RowNorm::standardize;
    if (form == Form::batch_norm || !scale_.empty() || !shift_.empty()) {
      scale_.resize(type.channels, 1);
      shift_.resize(type.channels, 0);
      mean_.resize(type.channels, 0);
    }
    if (form == Form::batch_norm) {
      mean_ = stored_values(reader.parameter("running_mean", {type.channels}));
      const auto variance = stored_values(reader.parameter("running_var", {type.channels}));
      if (std::ranges::min(variance) < 0) fail(ErrorKind::file, "a running variance is negative");
      for (std::size_t i = 0; i < scale_.size(); ++i)
        scale_[i] /= std::sqrt(variance[i] + epsilon_);
    }
    reader.add_output(type);
  }

 private:
  bool extend(Epilogue& epilogue, int /*position*/) const override {
    if (epilogue.activates() || epilogue.operand >= 0) return false;
    if (scale_.empty()) return true;
    epilogue.scale.resize(scale_.size(), 1);
    epilogue.bias.resize(scale_.size(), 0);
    for (std::size_t i = 0; i < scale_.size(); ++i) {
      epilogue.scale[i] *= scale_[i];
      epilogue.bias[i] = (epilogue.bias[i] - mean_[i]) * scale_[i] + shift_[i];
    }
    return true;
  }

  /// `(x - mean) * scale + shift`. They are empty if the node has no parameters.
  std::vector<double> mean_;
  std::vector<double> scale_;
  std::vector<double> shift_;
};

/// A norm of each row that has no parameters. Softmax is log-softmax, and then `exp`.
class Normalize final : public ChannelsOp {
 public:
  Normalize(NodeReader& reader, RowNorm norm, Activation::Kind after) : after_(after) {
    norm_ = norm;
    if (norm == RowNorm::unit_length) epsilon_ = reader.attributes().positive("epsilon", 1e-12);
    reader.add_output(reader.input().type);
  }

 private:
  bool extend(Epilogue& epilogue, int /*position*/) const override {
    epilogue.activation.kind = after_;
    return true;
  }

  Activation::Kind after_;
};

/// PyTorch's batch norm, whose parameters change between runs. In training it uses the statistics
/// of the rows that it gets, and updates the running ones.
class LiveBatchNorm final : public Op {
 public:
  explicit LiveBatchNorm(NodeReader& reader)
      : channels_(reader.input().type.channels),
        weight_(reader.find_parameter("weight", {channels_})),
        bias_(reader.find_parameter("bias", {channels_})),
        mean_(reader.find_parameter("running_mean", {channels_})),
        variance_(reader.find_parameter("running_var", {channels_})),
        batches_seen_(reader.find_parameter("num_batches_tracked")),
        momentum_(reader.attributes().number("momentum", 0.1)),
        epsilon_(reader.attributes().number("epsilon", 1e-5)),
        is_training_(reader.live_flag("training")) {
    reader.add_output(reader.input().type);
  }

  Reach reach() const override { return is_training_ ? Reach::cloud : Reach::row; }
  Placement placement() const override { return Placement::given; }
  Saved saved() const override {
    return {.inputs = {0}, .state_bytes = batch_norm_state_bytes(channels_), .recomputes = true};
  }
  bool accepts(const Epilogue& epilogue) const override { return epilogue.is_sum_and_relu(); }

  void forward(ForwardCall& call) const override {
    const std::int64_t rows = call.input().shape(0);
    if (is_training_ && rows == 1) {
      fail(ErrorKind::value, "batch_norm: got 1 row; training needs more than 1 value per channel");
    }
    const Tensor& out = call.output();
    void* state = call.state().data();
    if (rows == 0) return;
    const BatchNorm norm{.weight = call.parameter(weight_),
                         .bias = call.parameter(bias_),
                         .running_mean = call.parameter(mean_),
                         .running_variance = call.parameter(variance_),
                         .batches_seen = call.parameter(batches_seen_),
                         .momentum = momentum_,
                         .epsilon = epsilon_,
                         .training = is_training_,
                         .relu = call.epilogue().activates()};
    batch_norm(call.input(), call.operand(), norm, out, state);
  }

  Tensor recompute(BackwardCall& call) const override {
    return repeat_batch_norm(call.input(), call.state().data(), call.epilogue().activates());
  }

  void backward(BackwardCall& call) const override {
    const Tensor gradient = call.gradient_after_epilogue();
    const Tensor& x = call.input();
    const bool rectifies = call.epilogue().activates();
    const bool adds = call.wants(BackwardCall::operand);
    const auto like_x = [&] { return empty(x.shape(), x.dtype(), x.device()); };
    BatchNormGradients wanted{.weight = call.room_for(weight_), .bias = call.room_for(bias_)};
    if (call.wants(0)) wanted.features = call.total(0) ? like_x() : call.room_for_total(0);
    if (adds && rectifies) wanted.residual = like_x();
    if (x.size() > 0) {
      const bool needs_output = rectifies && call.epilogue().operand >= 0;
      batch_norm_gradients(gradient, x, rectifies,
                           needs_output ? std::optional(call.output()) : std::nullopt,
                           call.state().data(), is_training_, wanted);
    } else {
      for (const std::optional<Tensor>& sum : {wanted.weight, wanted.bias}) {
        if (sum) sum->assign(zeros({1}));
      }
    }
    if (wanted.features) call.add_gradient(0, *wanted.features);
    if (adds) call.add_gradient(BackwardCall::operand, wanted.residual.value_or(gradient));
  }

 private:
  std::int64_t channels_;
  std::optional<Parameter> weight_, bias_, mean_, variance_, batches_seen_;
  double momentum_;
  double epsilon_;
  bool is_training_;
};

std::unique_ptr<const Op> make_batch_norm(NodeReader& reader) {
  if (reader.graph().is_stored) return make_op<Affine>(Affine::Form::batch_norm)(reader);
  return make_op<LiveBatchNorm>()(reader);
}

using Kind = Activation::Kind;

const OpFamily norm_family{
    {"affine", 1, make_op<Affine>(Affine::Form::plain)},
    {"batch_norm", 1, make_batch_norm},
    {"layer_norm", 1, make_op<Affine>(Affine::Form::layer_norm)},
    {"normalize", 1, make_op<Normalize>(RowNorm::unit_length, Kind::none)},
    {"softmax", 1, make_op<Normalize>(RowNorm::log_softmax, Kind::exp)},
    {"log_softmax", 1, make_op<Normalize>(RowNorm::log_softmax, Kind::none)},
};

}  // namespace
}  // namespace pumice::detail::graph
