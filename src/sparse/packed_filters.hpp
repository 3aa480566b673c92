#pragma once

#include <tuple>

#include <pumice/sparse/conv.hpp>

#include "core/jobs/conv.hpp"
#include "sparse/cached_tensor.hpp"

namespace pumice::detail {

/// How a contraction reads a filter.
struct FilterUse {
  bool transposed = false;
  bool reverses_taps = false;
  int group = 0;

  friend bool operator==(const FilterUse&, const FilterUse&) = default;
};

/// What the copies of one sparse::Filter share.
class PackedFilters {
 public:
  PackedFilters(Tensor taps_in_out, int group_count, DType feature_dtype)
      : weights(std::move(taps_in_out)),
        groups(group_count),
        dtype(feature_dtype),
        taps(static_cast<int>(weights.shape()[0])),
        in_channels(static_cast<int>(weights.shape()[1]) * groups),
        out_channels(static_cast<int>(weights.shape()[2])) {}
  static PackedFilters& of(const sparse::Filter& filter) { return *filter.packed_; }

  bool is_depthwise() const {
    return groups > 1 && groups == in_channels && groups == out_channels;
  }

  /// One group's weights, or all of a depthwise filter's as a single group with one input.
  const Tensor& packed(const Stream& stream, const FilterUse& use, const FilterLayout& layout);
  /// Gives a job its filter, rounded to the filter's dtype and stored in the job's, and submits it.
  void contract(const Stream& stream, const FilterUse& use, ConvJob& job);

  const Tensor weights;
  const int groups;
  const DType dtype;
  const int taps;
  const int in_channels;
  const int out_channels;

 private:
  Tensor view(const FilterUse& use) const;

  CachedTensors<std::tuple<FilterUse, FilterLayout, DType>> packed_;
};

}  // namespace pumice::detail
