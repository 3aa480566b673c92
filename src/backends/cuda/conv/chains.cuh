#pragma once

#include "backends/cuda/conv/ptx.cuh"
#include "core/jobs/edges.hpp"

namespace pumice::detail::cuda_target {

/// Stages one vector of each of `Passes` table entries, `step` bytes apart: zeros for a negative
/// entry, an asynchronous copy for a row, and the weighted sum for a chain.
template <class T, int Passes, class EntryAt>
__device__ __forceinline__ void gather_vectors(std::uint32_t target, int step, const char* rows,
                                               int row_bytes, const EdgeChains& chains,
                                               const EntryAt& entry_at) {
  if (chains.links == nullptr) {
    std::int32_t entries[Passes];
#pragma unroll
    for (int pass = 0; pass < Passes; ++pass) entries[pass] = entry_at(pass);
#pragma unroll
    for (int pass = 0; pass < Passes; ++pass) {
      copy_async(target + pass * step, row_address(rows, entries[pass], row_bytes),
                 entries[pass] >= 0);
    }
    return;
  }
  using Sum = SumOf<T>;
  constexpr int width = vector_bytes / sizeof(T);
  struct alignas(vector_bytes) Vector {
    T at[width];
  };
#pragma unroll 1
  for (int pass = 0; pass < Passes; ++pass) {
    Sum sums[width] = {};
    chains.for_each_source<Sum>(entry_at(pass), [&](std::int64_t row, Sum weight) {
      const auto values = *reinterpret_cast<const Vector*>(rows + row * row_bytes);
      for (int c = 0; c < width; ++c) sums[c] += values.at[c] * weight;
    });
    Vector rounded;
    for (int c = 0; c < width; ++c) rounded.at[c] = static_cast<T>(sums[c]);
    *static_cast<Vector*>(__cvta_shared_to_generic(target + pass * step)) = rounded;
  }
}

}  // namespace pumice::detail::cuda_target
