#pragma once

#include "backends/sycl/tiles/panels.hpp"
#include "core/jobs/edges.hpp"

namespace pumice::detail::sycl_target {

/// Rows of whole, aligned vectors.
template <class T>
class VectorRows {
 public:
  VectorRows(const void* first, std::int64_t stride)
      : first_(static_cast<const char*>(first)),
        bytes_(static_cast<std::uint32_t>(stride * sizeof(T))) {}

  PUMICE_IN_KERNEL const RawVector* at(std::int32_t row, int channel) const {
    return reinterpret_cast<const RawVector*>(
        first_ + channel * sizeof(T) + std::uint64_t{bytes_} * static_cast<std::uint32_t>(row));
  }

  /// The weighted sum of a chain's rows, rounded as the features are.
  PUMICE_IN_KERNEL RawVector mix(const EdgeChains& chains, std::int32_t entry, int channel) const {
    using Sum = SumOf<T>;
    Vector<Sum, gpu_lanes<T>> sums = 0;
    chains.for_each_source<Sum>(entry, [&](std::int64_t row, Sum weight) PUMICE_IN_KERNEL {
      const auto values = bit_cast<Elements<T>>(*at(static_cast<std::int32_t>(row), channel));
#pragma unroll
      for (int c = 0; c < gpu_lanes<T>; ++c) sums[c] += values.at[c] * weight;
    });
    Elements<T> rounded;
#pragma unroll
    for (int c = 0; c < gpu_lanes<T>; ++c) rounded.at[c] = static_cast<T>(sums[c]);
    return bit_cast<RawVector>(rounded);
  }

 private:
  const char* first_;
  std::uint32_t bytes_;
};

/// Fetches `channels` channels, from `first` on, of what each pass's table entry stands for.
/// Without chains, all the loads are in flight at once.
template <bool FollowsChains, class T, class Fetcher>
PUMICE_IN_KERNEL void gather(Fetcher& fetcher, VectorRows<T> rows, const EdgeChains& chains,
                             const std::int32_t* entries, int first, int channels) {
  if constexpr (FollowsChains) {
    if (chains.links != nullptr) {
#pragma unroll
      for (int pass = 0; pass < Fetcher::passes; ++pass) {
        const int offset = fetcher.offset(pass);
        fetcher.hold(pass,
                     rows.mix(chains, offset < channels ? entries[pass] : -1, first + offset));
      }
      return;
    }
  }
#pragma unroll
  for (int pass = 0; pass < Fetcher::passes; ++pass) {
    const int offset = fetcher.offset(pass);
    fetcher.fetch(pass, rows.at(entries[pass], first + offset),
                  offset < channels && entries[pass] >= 0);
  }
}

}  // namespace pumice::detail::sycl_target
