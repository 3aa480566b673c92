#pragma once

#include "backends/cuda/conv/ptx.cuh"
#include "core/jobs/filter_gradient.hpp"

namespace pumice::detail::cuda_target {

/// A block's share of a filter gradient: a tile of `Rows` by `Columns` sums over one split, whose
/// pairs come in chunks of `Pairs` through a ring of `Slots` in shared memory.
template <int Rows, int Columns, int Pairs, int Slots>
class SplitPairs {
 public:
  static constexpr int ring_bytes = Slots * Pairs * sizeof(Pair);

  __device__ SplitPairs(const FilterGradientJob& job, Pair* ring) : job_(job), ring_(ring) {
    const unsigned across = ceil_div(job.problem.out_channels, Columns);
    const unsigned down = ceil_div(job.problem.in_channels, Rows);
    index_ = static_cast<int>(blockIdx.x / across / down);
    first_in = static_cast<int>(blockIdx.x / across % down) * Rows;
    first_out = static_cast<int>(blockIdx.x % across) * Columns;
    split_ = job.pairs.split(index_);
  }

  __device__ bool is_unused() const { return split_.step == 0; }
  __device__ bool has(int chunk) const { return pairs_from(chunk) > 0; }
  __device__ Pair* of(unsigned chunk) const { return ring_ + chunk % Slots * Pairs; }

  /// Starts copying a chunk's pairs, as part of the open copy group. Those past the end are -1.
  __device__ __forceinline__ void load(int chunk) const {
    const auto k = static_cast<int>(threadIdx.x);
    if (k >= Pairs) return;
    Pair& slot = of(chunk)[k];
    if (k >= pairs_from(chunk)) {
      slot = {-1, -1};
    } else if (job_.pairs.pairs == nullptr) {
      slot = job_.pairs.pair(first_pair(chunk) + k);
    } else {
      copy_async_small(shared_address(&slot), job_.pairs.pairs + first_pair(chunk) + k);
    }
  }

  /// Loads the first chunks, and waits for them.
  __device__ __forceinline__ void start(int chunks) const {
    for (int chunk = 0; chunk < chunks; ++chunk) load(chunk);
    close_copy_group();
    wait_for_copies<0>();
    __syncthreads();
  }

  /// Where a sum of the tile goes. Null outside the filter.
  template <class Sum>
  __device__ Sum* place(int row, int column) const {
    const int in = job_.problem.in_channels;
    const int out = job_.problem.out_channels;
    if (first_in + row >= in || first_out + column >= out) return nullptr;
    return static_cast<Sum*>(job_.sums) + (std::int64_t{index_} * in + first_in + row) * out +
           first_out + column;
  }

  int first_in;
  int first_out;

 private:
  __device__ std::int64_t first_pair(int chunk) const {
    return split_.begin + std::int64_t{chunk} * split_.step;
  }
  __device__ int pairs_from(int chunk) const {
    return static_cast<int>(split_.end - first_pair(chunk));
  }

  const FilterGradientJob& job_;
  Pair* ring_;
  int index_;
  PairSplit split_;
};

}  // namespace pumice::detail::cuda_target
