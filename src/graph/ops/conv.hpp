#pragma once

// What sparse and dense convolutions share.

#include <optional>
#include <string>
#include <vector>

#include <pumice/sparse/conv.hpp>

#include "graph/call.hpp"

namespace pumice::detail::graph {

/// A convolution's checked weight, bias and groups.
class ConvWeights {
 public:
  ConvWeights(NodeReader& reader, int kernel_axes);

  const Parameter& weight() const { return weight_; }
  const std::optional<Parameter>& bias() const { return bias_; }
  const std::vector<int>& size() const { return size_; }
  std::int64_t taps() const { return taps_; }
  std::int64_t out_channels() const { return weight_.shape.back(); }

  /// A stored bias is part of the epilogue.
  Epilogue epilogue() const;
  sparse::Filter stored_filter(Device device, DType dtype) const;
  /// A live weight is packed anew each time, since PyTorch cannot tell of every change to it.
  sparse::Filter live_filter(const Call& call) const;
  /// The weight, or its gradient, as [taps, in / groups, out].
  Tensor taps_first(const Tensor& weight) const;
  /// The step's epilogue and output.
  sparse::ConvOptions options(ForwardCall& call) const;

 private:
  void check_weight(const Value& input, int kernel_axes, bool is_stored) const;

  std::string name_;
  int groups_;
  Parameter weight_;
  std::optional<Parameter> bias_;
  /// Whether the weight's elements run [out, taps, in], as spconv's do, and not [taps, in, out].
  bool is_out_first_;
  std::vector<int> size_;
  std::int64_t taps_ = 1;
};

}  // namespace pumice::detail::graph
