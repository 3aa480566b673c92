#pragma once

#include "backends/sycl/conv/operands.hpp"
#include "backends/sycl/tiles.hpp"

namespace pumice::detail::sycl_target {

/// The kernel for GPUs. A work-group owns a tile of sorted rows and of channels. For each tap that
/// the tile has, it gathers the input rows and the weights through local memory. A team sums
/// `TeamRows` rows by 32 channels in registers, and skips each 16 rows that lack the tap.
template <class T, int Rows, int Columns, int TeamRows>
class GroupTile {
  static constexpr int lanes = gpu_lanes<T>;
  static constexpr int team_columns = 32;
  static constexpr int stage_vectors = 4;

 public:
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int items = Rows / TeamRows * (Columns / team_columns) * team_items;
  /// [taps, out, in], so that weights are staged just as inputs are.
  static constexpr FilterLayout layout{1, lanes};

  /// A few vectors of input channels, for each row and then each column.
  struct Stage {
    Vector<T> vectors[(Rows + Columns) * stage_vectors];

    Vector<T>& at(int line, int vector) {
      return vectors[line * stage_vectors + swizzled_vector(line, vector, stage_vectors)];
    }
  };
  using Local = Stage[2];

  static std::int64_t count(const ConvProblem& problem) {
    return ceil_div(problem.rows, Rows) * ceil_div(problem.out_channels, Columns);
  }

  static void submit(const Stream& stream, const ConvJob& job) {
    launch_tiles<GroupTile>(stream, count(job.problem), ConvOperands<T>{{job}});
  }

  PUMICE_IN_KERNEL GroupTile(const ConvOperands<T>& operands, sycl::group<1> group)
      : operands_(operands), group_(group), id_(static_cast<int>(group.get_local_id(0))) {
    const auto index = static_cast<std::uint32_t>(group.get_group_id(0));
    const auto across = static_cast<std::uint32_t>(ceil_div(job().problem.out_channels, Columns));
    first_position_ = std::int64_t{index / across} * Rows;
    first_column_ = static_cast<int>(index % across) * Columns;
    team_row_ = id_ / team_items % (Rows / TeamRows) * TeamRows;
    team_column_ = id_ / team_items / (Rows / TeamRows) * team_columns;
  }

  PUMICE_IN_KERNEL void run(Local& stages) {
    for (int word = 0; word * taps_per_mask < job().problem.taps; ++word) {
      if (word > 0) sycl::group_barrier(group_);
      begin_word(word);
      run_stages(group_, *this, stages);
    }
    store();
  }

  PUMICE_IN_KERNEL bool fetch() {
    const int depth = job().problem.in_channels;
    if (channel_ >= depth) {
      if (taps_left_ == 0) return false;
      begin_tap();
    }
    const int channel = channel_ + id_ % stage_vectors * lanes;
    const bool inside = channel < depth;
    operands_.gather(fetched_inputs_, channel,
                     [&](int pass) PUMICE_IN_KERNEL { return inside ? entries_[pass] : -1; });
    const T* weights = static_cast<const T*>(job().filter) + channel +
                       std::int64_t{first_tap_ + bit_} * job().problem.out_channels * depth;
#pragma unroll
    for (int pass = 0; pass < column_passes; ++pass) {
      const int column = first_column_ + channel_at(line_of(pass));
      fetched_weights_[pass] = 0;
      if (inside && column < job().problem.out_channels) {
        fetched_weights_[pass] =
            *reinterpret_cast<const Vector<T>*>(weights + std::int64_t{column} * depth);
      }
    }
    channel_ += stage_vectors * lanes;
    return true;
  }

  PUMICE_IN_KERNEL void put(Stage& stage) {
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass) {
      stage.at(line_of(pass), id_ % stage_vectors) = fetched_inputs_[pass];
    }
#pragma unroll
    for (int pass = 0; pass < column_passes; ++pass) {
      stage.at(Rows + line_of(pass), id_ % stage_vectors) = fetched_weights_[pass];
    }
    staged_bit_ = 1U << bit_;
  }

  PUMICE_IN_KERNEL void multiply(Stage& stage) {
    std::uint32_t team_mask = 0;
#pragma unroll
    for (const std::uint32_t mask : band_masks_) team_mask |= mask;
    if ((team_mask & staged_bit_) == 0) return;
    const TeamPlace place(id_);
#pragma unroll 1
    for (int vector = 0; vector < stage_vectors; ++vector) {
      // By `channel_at`, these are neighbouring channels.
      Vector<T> weights[item_columns];
      const Vector<T>* first_weights = &stage.at(Rows + team_column_ + 2 * place.column, vector);
#pragma unroll
      for (int c = 0; c < item_columns; ++c) {
        weights[c] = first_weights[(c / 2 * 8 + c % 2) * stage_vectors];
      }
      // Lines that are 8 apart are swizzled alike.
      const Vector<T>* inputs = &stage.at(team_row_ + place.row, vector);
#pragma unroll
      for (int band = 0; band < bands; ++band) {
        if ((band_masks_[band] & staged_bit_) == 0) continue;
#pragma unroll
        for (int r = 2 * band; r < 2 * band + 2; ++r) {
          add_row(sums_[r], inputs[r * TeamPlace::rows * stage_vectors], weights);
        }
      }
    }
  }

 private:
  static constexpr int band_rows = SortedTiles::group_rows;
  static constexpr int bands = TeamRows / band_rows;
  static constexpr int item_rows = TeamRows / TeamPlace::rows;
  static constexpr int item_columns = team_columns / TeamPlace::columns;
  static constexpr int lines_per_pass = items / stage_vectors;
  static constexpr int row_passes = Rows / lines_per_pass;
  static constexpr int column_passes = Columns / lines_per_pass;
  static_assert(Rows % lines_per_pass == 0 && Columns % lines_per_pass == 0);
  static_assert(SortedTiles::row_multiple % Rows == 0 && band_rows == 2 * TeamPlace::rows);

  PUMICE_IN_KERNEL const ConvJob& job() const { return operands_.job; }
  PUMICE_IN_KERNEL int line_of(int pass) const {
    return pass * lines_per_pass + id_ / stage_vectors;
  }

  /// Without a list, a position is its own row.
  PUMICE_IN_KERNEL std::int32_t row_from(const std::int32_t* list, int tap, int row) const {
    const std::int64_t position = first_position_ + row;
    if (list != nullptr) return list[tap * job().tiles.padded_rows + position];
    return position < job().problem.rows ? static_cast<std::int32_t>(position) : -1;
  }

  PUMICE_IN_KERNEL void begin_word(int word) {
    const auto mask_at = [&](int row) PUMICE_IN_KERNEL {
      if (job().tiles.order == nullptr) return 1U;
      return job().tiles.masks_of_word(word)[first_position_ / band_rows + row / band_rows];
    };
    taps_left_ = 0;
#pragma unroll
    for (int row = 0; row < Rows; row += band_rows) taps_left_ |= mask_at(row);
#pragma unroll
    for (int band = 0; band < bands; ++band) {
      band_masks_[band] = mask_at(team_row_ + band * band_rows);
    }
    first_tap_ = word * taps_per_mask;
    channel_ = job().problem.in_channels;
    fetch_next_entries();
  }

  PUMICE_IN_KERNEL void begin_tap() {
    bit_ = static_cast<int>(sycl::ctz(taps_left_));
    taps_left_ &= taps_left_ - 1;
    channel_ = 0;
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass) entries_[pass] = next_entries_[pass];
    fetch_next_entries();
  }

  /// A tap ahead, so that no gather waits for its addresses.
  PUMICE_IN_KERNEL void fetch_next_entries() {
    if (taps_left_ == 0) return;
    const int tap = first_tap_ + static_cast<int>(sycl::ctz(taps_left_));
#pragma unroll
    for (int pass = 0; pass < row_passes; ++pass) {
      next_entries_[pass] = row_from(job().tiles.inputs, tap, line_of(pass));
    }
  }

  PUMICE_IN_KERNEL static void add_row(T (&sums)[item_columns], Vector<T> inputs,
                                       const Vector<T> (&weights)[item_columns]) {
#pragma unroll
    for (int i = 0; i < lanes * item_columns; ++i) {
      const int k = i / item_columns;
      const int c = i % item_columns;
      sums[c] = sycl::fma(inputs[k], weights[c][k], sums[c]);
    }
  }

  PUMICE_IN_KERNEL void store() const {
    const TeamPlace place(id_);
    const int column = first_column_ + team_column_ + place.column * item_columns;
#pragma unroll
    for (int r = 0; r < item_rows; ++r) {
      const std::int32_t row =
          row_from(job().tiles.order, 0, team_row_ + r * TeamPlace::rows + place.row);
      if (row < 0) continue;
#pragma unroll
      for (int c = 0; c < item_columns; c += lanes) {
        Vector<T> run;
#pragma unroll
        for (int i = 0; i < lanes; ++i) run[i] = sums_[r][c + i];
        operands_.template finish<lanes>(row, column + c, run);
      }
    }
    if (!job().epilogue.has_rare_activation()) return;
#pragma unroll 1
    for (int r = 0; r < item_rows; ++r) {
      const std::int32_t row =
          row_from(job().tiles.order, 0, team_row_ + r * TeamPlace::rows + place.row);
      if (row >= 0) operands_.activate_stored(row, column, item_columns);
    }
  }

  const ConvOperands<T>& operands_;
  sycl::group<1> group_;
  int id_;
  std::int64_t first_position_;
  int first_column_;
  int team_row_;
  int team_column_;

  // Where fetching stands: at a tap's bit in a mask word, and at a channel.
  int first_tap_ = 0;
  std::uint32_t taps_left_ = 0;
  int bit_ = 0;
  int channel_ = 0;
  std::int32_t entries_[row_passes] = {};
  std::int32_t next_entries_[row_passes] = {};
  Vector<T> fetched_inputs_[row_passes];
  Vector<T> fetched_weights_[column_passes];

  std::uint32_t staged_bit_ = 0;
  std::uint32_t band_masks_[bands];
  T sums_[item_rows][item_columns] = {};
};

}  // namespace pumice::detail::sycl_target
