#pragma once

#include "backends/sycl/conv/gather.hpp"
#include "backends/sycl/conv/tile_writer.hpp"
#include "backends/sycl/tiles/launch.hpp"
#include "backends/sycl/tiles/sheet.hpp"

namespace pumice::detail::sycl_target {

/// The kernel for GPUs. A work-group owns a tile of sorted rows and of channels. For each tap that
/// the tile has, it gathers the input rows and the weights through local memory, `Depth` channels
/// at a time, and skips each 16 rows that lack the tap.
template <class Products, int Depth, int Resident, bool FollowsChains>
class GroupTile {
  using T = typename Products::Element;
  using Inputs = Panel<T, typename Products::Staged, Products::rows, Depth>;
  using Weights = Panel<T, typename Products::Staged, Depth, Products::columns>;
  using Entries = Panel<std::int32_t, std::int32_t, taps_per_mask, Products::rows>;

 public:
  using Job = ConvJob;
  static constexpr int rows = Products::rows;
  static constexpr int columns = Products::columns;
  static constexpr int depth = Depth;
  static constexpr int items = Products::items;
  static constexpr int resident_groups = Resident;
  static constexpr int sub_group_items = Products::sub_group_items;
  static constexpr bool is_for_this_target = Products::is_for_this_target;
  static constexpr bool follows_chains = FollowsChains;

  struct Stage {
    Inputs inputs;
    Weights weights;
  };
  struct Local {
    union {
      Stage stages[2];
      Sheet<Products, sizeof(Stage[2])> sheet;
    };
    /// Each row's entry for each tap of a mask word.
    Entries entries;
    std::int32_t out_rows[rows];
    /// For each tap of a mask word, a bit for each group of rows that has it.
    std::uint32_t groups_with[taps_per_mask];
  };

  static void submit(const Stream& stream, const ConvJob& job) {
    launch_tiles<GroupTile>(
        stream, ceil_div(job.problem.rows, rows) * ceil_div(job.problem.out_channels, columns),
        with_epilogue_flags(job));
  }

  PUMICE_IN_KERNEL GroupTile(const ConvJob& job, sycl::nd_item<1> item)
      : job_(job),
        group_(item.get_group()),
        id_(static_cast<unsigned>(item.get_local_id(0))),
        inputs_(id_),
        weights_(id_),
        products_(item, id_) {
    const auto index = static_cast<std::uint32_t>(item.get_group(0));
    first_position_ = index / panels() * rows;
    panel_ = static_cast<int>(index % panels());
  }

  PUMICE_IN_KERNEL void run(Local& local) {
    local_ = &local;
    for (unsigned row = id_; row < rows; row += items) {
      local.out_rows[row] = output_at(first_position_ + row);
    }
    for (int word = 0; word * taps_per_mask < job_.problem.taps; ++word) {
      if (word > 0) sycl::group_barrier(group_);
      begin_word(word);
      run_stages(group_, *this, local.stages);
    }
    const TileWriter<T, columns, items> writer(job_, panel_ * columns, id_);
    local.sheet.drain(group_, products_, 0, [&](int first) PUMICE_IN_KERNEL {
      writer.write(local.sheet, local.out_rows + first);
    });
  }

  PUMICE_IN_KERNEL bool fetch() {
    const int channels = job_.problem.in_channels;
    if (channel_ >= channels) {
      if (taps_left_ == 0) return false;
      begin_tap();
    }
    std::int32_t entries[input_passes];
#pragma unroll
    for (int pass = 0; pass < input_passes; ++pass) {
      entries[pass] = inputs_.takes(pass) ? local_->entries.at[bit_][inputs_.line(pass)] : -1;
    }
    gather<FollowsChains>(inputs_, VectorRows<T>(job_.features, job_.feature_stride), job_.chains,
                          entries, channel_, channels - channel_);
    const RawVector* weights = static_cast<const RawVector*>(job_.filter) + next_weights_ + id_;
#pragma unroll
    for (int pass = 0; pass < weights_.passes; ++pass) {
      weights_.fetch(pass, weights + pass * items, weights_.line(pass) < channels - channel_);
    }
    next_weights_ += Depth * Weights::line_vectors;
    channel_ += Depth;
    fetched_groups_ = local_->groups_with[bit_];
    return true;
  }

  PUMICE_IN_KERNEL void put(Stage& stage) {
    staged_groups_ = fetched_groups_;
    inputs_.put(stage.inputs,
                [&](int row) { return (staged_groups_ >> row / group_rows & 1) != 0; });
    weights_.put(stage.weights);
  }

  PUMICE_IN_KERNEL void multiply(const Stage& stage) {
    products_.template add<Depth>(stage.inputs, stage.weights, staged_groups_);
  }

 private:
  static constexpr int group_rows = SortedTiles::group_rows;
  static constexpr int input_passes = Fetcher<Inputs, items>::passes;
  static_assert(SortedTiles::row_multiple % rows == 0 && items >= taps_per_mask);

  PUMICE_IN_KERNEL std::uint32_t panels() const {
    return ceil_div<std::uint32_t>(job_.problem.out_channels, columns);
  }

  /// Without a map, a position is its own row.
  PUMICE_IN_KERNEL std::int32_t output_at(std::uint32_t position) const {
    if (job_.tiles.order != nullptr) return job_.tiles.order[position];
    return position < job_.problem.rows ? static_cast<std::int32_t>(position) : -1;
  }

  PUMICE_IN_KERNEL void begin_word(int word) {
    const bool has_masks = job_.tiles.order != nullptr;
    const std::uint32_t* masks = job_.tiles.masks_of_word(word) + first_position_ / group_rows;
    std::uint32_t groups = 0;
    taps_left_ = 0;
#pragma unroll
    for (int group = 0; group < rows / group_rows; ++group) {
      const std::uint32_t mask = has_masks ? masks[group] : 1;
      taps_left_ |= mask;
      groups |= (mask >> id_ % taps_per_mask & 1) << group;
    }
    if (id_ < taps_per_mask) local_->groups_with[id_] = groups;
    first_tap_ = word * taps_per_mask;
    channel_ = job_.problem.in_channels;
    if (has_masks) {
      list_entries();
    } else {
      for (unsigned row = id_; row < rows; row += items)
        local_->entries.at[0][row] = local_->out_rows[row];
    }
    sycl::group_barrier(group_);
  }

  /// All at once, so that no gather waits for its addresses.
  PUMICE_IN_KERNEL void list_entries() const {
    Fetcher<Entries, items> entries(id_);
    const auto is_needed = [&](int bit) { return (taps_left_ >> bit % taps_per_mask & 1) != 0; };
    const std::int32_t* first = job_.tiles.inputs + first_position_;
#pragma unroll
    for (int pass = 0; pass < entries.passes; ++pass) {
      const int bit = entries.line(pass);
      entries.fetch(pass,
                    first + (first_tap_ + bit) * job_.tiles.padded_rows + entries.offset(pass),
                    is_needed(bit));
    }
    entries.put(local_->entries, is_needed);
  }

  PUMICE_IN_KERNEL void begin_tap() {
    bit_ = static_cast<int>(sycl::ctz(taps_left_));
    taps_left_ &= taps_left_ - 1;
    channel_ = 0;
    const std::int64_t panel = std::int64_t{first_tap_ + bit_} * panels() + panel_;
    next_weights_ = panel * job_.problem.in_channels * Weights::line_vectors;
  }

  const ConvJob& job_;
  sycl::group<1> group_;
  unsigned id_;
  std::uint32_t first_position_;
  int panel_;
  Local* local_ = nullptr;

  // Where fetching stands: at a tap of a mask word, and at a channel.
  int first_tap_ = 0;
  std::uint32_t taps_left_ = 0;
  int bit_ = 0;
  int channel_ = 0;
  std::int64_t next_weights_ = 0;  ///< In vectors.
  Fetcher<Inputs, items> inputs_;
  Fetcher<Weights, items> weights_;

  std::uint32_t fetched_groups_ = 0;
  std::uint32_t staged_groups_ = 0;
  Products products_;
};

}  // namespace pumice::detail::sycl_target
