#pragma once

#include "backends/sycl/conv/gather.hpp"
#include "backends/sycl/conv/gradient_parts.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/sheet.hpp"

namespace pumice::detail::sycl_target {

/// The filter gradient for GPUs. A work-group owns a tile of one split's sums, and gathers both
/// rows of a chunk of pairs through local memory. Pairs are dense, so no work goes to absent taps.
/// Layers of items each take part of a chunk, and are added in order at the end.
template <class Products, int Layers, int Chunk, int Resident, bool FollowsChains>
class GradientTile {
  using T = typename Products::Element;
  using Staged = typename Products::Staged;
  using Inputs = Panel<T, Staged, Chunk, Products::rows, !Products::reads_turned>;
  using Gradients = Panel<T, Staged, Chunk, Products::columns>;

 public:
  using Job = FilterGradientJob;
  static constexpr int rows = Products::rows;
  static constexpr int columns = Products::columns;
  static constexpr int depth = Chunk;
  static constexpr int items = Products::items * Layers;
  static constexpr int resident_groups = Resident;
  static constexpr int sub_group_items = Products::sub_group_items;
  static constexpr bool is_for_this_target = Products::is_for_this_target;
  static constexpr bool follows_chains = FollowsChains;

  struct Stage {
    Inputs inputs;
    Gradients gradients;
  };
  using Totals = Sheet<Products, sizeof(Stage[2]), Layers>;
  union Local {
    Stage stages[2];
    Totals totals;
  };

  static void submit(const Stream& stream, const FilterGradientJob& job) {
    launch_tiles<GradientTile>(stream, GradientPart<Sum>::count(job, rows, columns), job);
  }

  PUMICE_IN_KERNEL GradientTile(const FilterGradientJob& job, sycl::nd_item<1> item)
      : job_(job),
        group_(item.get_group()),
        id_(static_cast<unsigned>(item.get_local_id(0))),
        part_(job, static_cast<std::uint32_t>(item.get_group(0)), rows, columns),
        first_pair_(part_.split.begin),
        inputs_(id_),
        gradients_(id_),
        products_(item, id_ % Products::items) {}

  PUMICE_IN_KERNEL void run(Local& local) {
    if (part_.split.step == 0) return;
    fetch_pairs();
    run_stages(group_, *this, local.stages);
    local.totals.drain(group_, products_, layer(), [&](int first) PUMICE_IN_KERNEL {
      constexpr int row_vectors = columns / gpu_lanes<Sum>;
#pragma unroll 4
      for (unsigned i = id_; i < Totals::rows * row_vectors; i += items) {
        const int row = i / row_vectors;
        const int column = i % row_vectors * gpu_lanes<Sum>;
        if (first + row >= part_.rows || column >= part_.columns) continue;
        *reinterpret_cast<Vector<Sum>*>(part_.sums + (first + row) * part_.stride + column) =
            local.totals.vector_at(row, column);
      }
    });
  }

  PUMICE_IN_KERNEL bool fetch() {
    if (first_pair_ >= static_cast<std::uint32_t>(part_.split.end)) return false;
    gather<FollowsChains>(inputs_, VectorRows<T>(job_.features, job_.feature_stride), job_.chains,
                          entries_, part_.first_in, part_.rows);
    gather<false>(gradients_, VectorRows<T>(job_.gradient, job_.gradient_stride), {}, outputs_,
                  part_.first_out, part_.columns);
    first_pair_ += part_.split.step;
    fetch_pairs();
    return true;
  }

  PUMICE_IN_KERNEL void put(Stage& stage) const {
    inputs_.put(stage.inputs);
    gradients_.put(stage.gradients);
  }

  PUMICE_IN_KERNEL void multiply(const Stage& stage) {
    products_.template add_turned<Chunk / Layers>(stage.inputs, stage.gradients,
                                                  layer() * (Chunk / Layers));
  }

 private:
  using Sum = SumOf<T>;

  PUMICE_IN_KERNEL int layer() const { return Layers > 1 ? id_ / Products::items : 0; }

  PUMICE_IN_KERNEL Pair pair_at(int line) const {
    const std::uint32_t p = first_pair_ + line;
    return p < static_cast<std::uint32_t>(part_.split.end) ? job_.pairs.pair(p) : Pair{-1, -1};
  }

  /// A chunk ahead, so that no gather waits for its addresses.
  PUMICE_IN_KERNEL void fetch_pairs() {
#pragma unroll
    for (int pass = 0; pass < inputs_.passes; ++pass)
      entries_[pass] = pair_at(inputs_.line(pass)).entry;
#pragma unroll
    for (int pass = 0; pass < gradients_.passes; ++pass)
      outputs_[pass] = pair_at(gradients_.line(pass)).output;
  }

  const FilterGradientJob& job_;
  sycl::group<1> group_;
  unsigned id_;
  GradientPart<Sum> part_;
  std::uint32_t first_pair_;
  std::int32_t entries_[Fetcher<Inputs, items>::passes];
  std::int32_t outputs_[Fetcher<Gradients, items>::passes];
  Fetcher<Inputs, items> inputs_;
  Fetcher<Gradients, items> gradients_;
  Products products_;
};

}  // namespace pumice::detail::sycl_target
