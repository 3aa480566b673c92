#pragma once

#include "backends/sycl/conv/operands.hpp"
#include "backends/sycl/outer_products.hpp"

namespace pumice::detail::sycl_target {

/// The filter gradient for GPUs. A work-group owns a square of one split's sums, and gathers both
/// rows of a chunk of pairs through local memory. Pairs are dense, so no work goes to absent taps.
/// Layers of items each take part of a chunk, and are added in order at the end.
template <class T, int Side, int ItemRows, int Layers, int Chunk>
class GradientTile {
  using Products = OuterProducts<T, Side, ItemRows>;
  static constexpr int lanes = gpu_lanes<T>;
  static constexpr int row_vectors = Side / lanes;

 public:
  static constexpr int rows = Side;
  static constexpr int columns = Side;
  static constexpr int chunk = Chunk;
  static constexpr int items = Products::items * Layers;
  static constexpr FilterLayout layout{1, lanes};

  struct Stage {
    Vector<T> inputs[Chunk][row_vectors];
    Vector<T> gradients[Chunk][row_vectors];
  };
  union Local {
    Stage stages[2];
    Vector<T> totals[Side][row_vectors];
  };

  /// For each split.
  static std::int64_t count(const ConvProblem& problem) {
    return std::int64_t{ceil_div(problem.in_channels, Side)} * ceil_div(problem.out_channels, Side);
  }

  static void submit(const Stream& stream, const FilterGradientJob& job) {
    launch_tiles<GradientTile>(stream, count(job.problem) * job.pairs.count,
                               GradientOperands<T>{{job}});
  }

  PUMICE_IN_KERNEL GradientTile(const GradientOperands<T>& operands, sycl::group<1> group)
      : operands_(operands),
        group_(group),
        id_(static_cast<int>(group.get_local_id(0))),
        part_(operands.part(static_cast<std::int64_t>(group.get_group_id(0)), Side, Side)),
        first_pair_(part_.split.begin),
        products_(id_ % Products::items) {}

  PUMICE_IN_KERNEL void run(Local& local) {
    if (part_.split.step == 0) return;
    fetch_pairs();
    run_stages(group_, *this, local.stages);
#pragma unroll 1
    for (int layer = 0; layer < Layers; ++layer) {
      sycl::group_barrier(group_);
      if (layer != id_ / Products::items) continue;
      products_.each_run([&](int row, int column, Vector<T> sums) PUMICE_IN_KERNEL {
        Vector<T>& total = local.totals[row][column / lanes];
        if (layer > 0) sums += total;
        total = sums;
      });
    }
    sycl::group_barrier(group_);
    if (own_channel() >= part_.columns) return;
    for (int row = id_ / row_vectors; row < part_.rows; row += pairs_per_pass) {
      *reinterpret_cast<Vector<T>*>(part_.sums + row * part_.stride + own_channel()) =
          local.totals[row][id_ % row_vectors];
    }
  }

  PUMICE_IN_KERNEL bool fetch() {
    if (first_pair_ >= part_.split.end) return false;
    const int channel = own_channel();
    operands_.gather(inputs_, part_.first_in + channel, [&](int pass) PUMICE_IN_KERNEL {
      return channel < part_.rows ? pairs_[pass].entry : -1;
    });
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      gradients_[pass] = 0;
      if (channel < part_.columns && pairs_[pass].output >= 0) {
        gradients_[pass] = *reinterpret_cast<const Vector<T>*>(
            operands_.gradient_row(pairs_[pass]) + part_.first_out + channel);
      }
    }
    first_pair_ += part_.split.step;
    fetch_pairs();
    return true;
  }

  PUMICE_IN_KERNEL void put(Stage& stage) const {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      stage.inputs[pair_of(pass)][id_ % row_vectors] = inputs_[pass];
      stage.gradients[pair_of(pass)][id_ % row_vectors] = gradients_[pass];
    }
  }

  PUMICE_IN_KERNEL void multiply(const Stage& stage) {
    const int first = id_ / Products::items * (Chunk / Layers);
#pragma unroll 4
    for (int k = 0; k < Chunk / Layers; ++k) {
      products_.add(stage.inputs[first + k], stage.gradients[first + k]);
    }
  }

 private:
  static constexpr int pairs_per_pass = items / row_vectors;
  static constexpr int passes = Chunk / pairs_per_pass;
  static_assert(Chunk % pairs_per_pass == 0 && Chunk % Layers == 0);

  PUMICE_IN_KERNEL int pair_of(int pass) const { return pass * pairs_per_pass + id_ / row_vectors; }
  PUMICE_IN_KERNEL int own_channel() const { return id_ % row_vectors * lanes; }

  /// A chunk ahead, so that no gather waits for its addresses.
  PUMICE_IN_KERNEL void fetch_pairs() {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const std::int64_t p = first_pair_ + pair_of(pass);
      pairs_[pass] = p < part_.split.end ? operands_.job.pairs.pair(p) : Pair{-1, -1};
    }
  }

  const GradientOperands<T>& operands_;
  sycl::group<1> group_;
  int id_;
  typename GradientOperands<T>::Part part_;
  std::int64_t first_pair_;
  Pair pairs_[passes];
  Vector<T> inputs_[passes];
  Vector<T> gradients_[passes];
  Products products_;
};

}  // namespace pumice::detail::sycl_target
