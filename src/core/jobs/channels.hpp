#pragma once

#include <cstdint>

#include <pumice/dtype.hpp>
#include <pumice/sparse/activation.hpp>

namespace pumice::detail {

/// What is done to each row as a whole.
enum class RowNorm : std::uint8_t { none, standardize, unit_length, log_softmax };

/// A network's layers between its convolutions, fused and computed in float32:
/// `out = activation((norm(source) * scale + bias) + or * other)`. Strides count elements.
struct ChannelsJob {
  /// float32, float16 or bfloat16, for `source`, `other` and `out`.
  DType dtype;
  std::int64_t rows;
  int channels;
  const void* source;
  std::int64_t source_stride;
  void* out;
  std::int64_t out_stride;

  RowNorm norm;
  float epsilon;
  /// These three may be null.
  const float* scale;
  const float* bias;
  const void* other;
  std::int64_t other_stride;
  /// 1, or 0 to repeat a single channel.
  int other_step;
  bool multiplies;
  Activation activation;
};

}  // namespace pumice::detail
