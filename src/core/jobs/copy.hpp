#pragma once

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// Casts `source` into `target`. They have one shape and do not overlap.
struct CopyJob {
  const Tensor& target;
  const Tensor& source;
};

}  // namespace pumice::detail
