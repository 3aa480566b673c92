#pragma once

// What the ops on each row's channels share.

#include <optional>
#include <vector>

#include "graph/graph.hpp"

namespace pumice::detail::graph {

/// A value as a matrix: a dense one has a row for each cell.
Tensor as_rows(const Tensor& value);

/// Throws for a live parameter, which cannot be folded into an epilogue.
std::vector<double> stored_values(const Parameter& parameter);

/// An op that is a norm of each row, or none, and then its epilogue. Without a norm it is nothing
/// but its part of an epilogue, and so costs no pass of its own after an op that accepts that.
class ChannelsOp : public Op {
 public:
  Reach reach() const override { return Reach::row; }
  Placement placement() const override { return Placement::given; }
  void forward(ForwardCall& call) const override;
  void backward(BackwardCall& call) const override;

  Epilogue own_epilogue() const override;
  bool accepts(const Epilogue& /*epilogue*/) const override { return true; }
  bool join(Epilogue& epilogue, int position) const override {
    return norm_ == RowNorm::none && extend(epilogue, position);
  }

 protected:
  /// Adds the op's part to an epilogue, unless that has a part which must come later.
  virtual bool extend(Epilogue& epilogue, int position) const = 0;

  RowNorm norm_ = RowNorm::none;
  double epsilon_ = 0;
  /// The input that the op's own pass reads first.
  int source_ = 0;
};

}  // namespace pumice::detail::graph
