#pragma once

#include <optional>
#include <vector>

#include <pumice/ops/indexing.hpp>

namespace pumice::detail {

/// What a list of indices picks out of a tensor. Every index has been checked.
struct Selection {
  /// Has the result's shape. With `offsets`, it does not move along the axes that tensors index.
  Tensor view;
  /// How far each element lies from its place in the view, to which these broadcast.
  std::optional<Tensor> offsets;
  bool may_repeat = false;
};

Selection select_by(const Tensor& a, const std::vector<Index>& indices);

}  // namespace pumice::detail
