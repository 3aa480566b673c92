#pragma once

#include <cstdint>

namespace pumice::detail {

/// Private: a function that a layer applies to each value that it writes.
struct Activation {
  enum class Kind : std::uint8_t {
    none,
    relu,
    leaky_relu,
    elu,
    clip,
    gelu,
    gelu_tanh,
    silu,
    mish,
    softplus,
    sigmoid,
    hard_sigmoid,
    hard_swish,
    tanh,
    exp,
  };

  Kind kind = Kind::none;
  /// The factor for negative values in leaky_relu and elu.
  float slope = 0;
  /// The bounds of clip.
  float low = 0;
  float high = 0;
};

}  // namespace pumice::detail
