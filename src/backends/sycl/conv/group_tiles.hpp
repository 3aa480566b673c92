#pragma once

#include "backends/sycl/conv/operands.hpp"

namespace pumice::detail::sycl_target {

/// The kernel for GPUs. A work-group owns a tile of sorted rows and one panel of channels, and
/// stages inputs and weights in local memory for each tap that the tile has. A work-item sums a
/// small block in registers, and skips the taps that its 16 rows lack.
template <class T>
class GroupTiles {
 public:
  static constexpr int rows = 64;
  static constexpr int panel = 64;
  static constexpr int depth = 16;
  static constexpr int item_rows = 8;
  static constexpr int item_columns = 4;
  static constexpr int items = rows / item_rows * (panel / item_columns);
  // The extra elements put one row's channels in different banks.
  static constexpr int input_pitch = rows + 4;
  static constexpr int local_elements = depth * (input_pitch + panel);

  static void submit(sycl::handler& commands, const ConvJob& job) {
    const std::int64_t groups =
        ceil_div(job.problem.rows, rows) * job.variant.filter.panels(job.problem.out_channels);
    commands.parallel_for(sycl::nd_range<1>(static_cast<std::size_t>(groups * items), items),
                          GroupTiles(job, commands));
  }

  [[sycl::reqd_work_group_size(items)]] void operator()(sycl::nd_item<1> item) const {
    const ConvJob& job = operands_.job;
    const int panels = job.variant.filter.panels(job.problem.out_channels);
    const auto group = static_cast<std::int64_t>(item.get_group(0));
    const auto id = static_cast<int>(item.get_local_id(0));
    const Place place{group / panels * rows, static_cast<int>(group % panels), id,
                      id / (panel / item_columns) * item_rows,
                      id % (panel / item_columns) * item_columns};

    T sums[item_rows][item_columns] = {};
    for (int word = 0; word * taps_per_mask < job.problem.taps; ++word) {
      std::uint32_t tile_mask = 0;
      for (int row = 0; row < rows; row += SortedTiles::group_rows) {
        tile_mask |= group_mask(word, place.first_position + row);
      }
      const std::uint32_t own_mask = group_mask(word, place.first_position + place.row);
      for (; tile_mask != 0; tile_mask &= tile_mask - 1) {
        const auto bit = static_cast<int>(sycl::ctz(tile_mask));
        for (int channel = 0; channel < job.problem.in_channels; channel += depth) {
          stage(place, word * taps_per_mask + bit, channel);
          sycl::group_barrier(item.get_group());
          if ((own_mask >> bit & 1) != 0) multiply(place, sums);
          sycl::group_barrier(item.get_group());
        }
      }
    }
    store(place, sums);
  }

 private:
  struct Place {
    std::int64_t first_position;
    int panel;
    int id;
    int row;
    int column;
  };

  GroupTiles(const ConvJob& job, sycl::handler& commands)
      : operands_{{job}}, local_(local_elements, commands) {}

  T& staged_input(int k, int row) const { return local_[k * input_pitch + row]; }
  T& staged_weight(int k, int column) const {
    return local_[depth * input_pitch + k * panel + column];
  }

  std::uint32_t group_mask(int word, std::int64_t position) const {
    const SortedTiles& tiles = operands_.job.tiles;
    return tiles.order != nullptr ? tiles.masks_of_word(word)[position / SortedTiles::group_rows]
                                  : 1;
  }

  std::int64_t row_from(const std::int32_t* list, std::int64_t offset,
                        std::int64_t position) const {
    if (list != nullptr) return list[offset + position];
    return position < operands_.job.problem.rows ? position : -1;
  }

  void stage(const Place& place, int tap, int first_channel) const {
    const ConvJob& job = operands_.job;
    const int channels = job.problem.in_channels - first_channel;
#pragma unroll
    for (int pass = 0; pass < rows * depth; pass += items) {
      const int row = (pass + place.id) / depth;
      const int k = place.id % depth;
      const std::int64_t source =
          row_from(job.tiles.inputs, tap * job.tiles.padded_rows, place.first_position + row);
      staged_input(k, row) =
          k < channels ? operands_.input(static_cast<std::int32_t>(source), first_channel + k)
                       : T{0};
    }
    const T* weights = operands_.weights(tap, place.panel) + first_channel * panel;
#pragma unroll
    for (int pass = 0; pass < depth * panel; pass += items) {
      const int i = pass + place.id;
      staged_weight(0, i) = i / panel < channels ? weights[i] : T{0};
    }
  }

  void multiply(const Place& place, T (&sums)[item_rows][item_columns]) const {
#pragma unroll 2
    for (int k = 0; k < depth; ++k) {
#pragma unroll
      for (int i = 0; i < item_rows * item_columns; ++i) {
        T& sum = sums[i / item_columns][i % item_columns];
        sum = sycl::fma(staged_input(k, place.row + i / item_columns),
                        staged_weight(k, place.column + i % item_columns), sum);
      }
    }
  }

  void store(const Place& place, const T (&sums)[item_rows][item_columns]) const {
    const ConvJob& job = operands_.job;
#pragma unroll
    for (int r = 0; r < item_rows; ++r) {
      const std::int64_t row = row_from(job.tiles.order, 0, place.first_position + place.row + r);
#pragma unroll
      for (int c = 0; c < item_columns; ++c) {
        const int column = place.panel * panel + place.column + c;
        if (row >= 0 && column < job.problem.out_channels)
          operands_.finish(row, column, sums[r][c]);
      }
    }
  }

  ConvOperands<T> operands_;
  sycl::local_accessor<T> local_;
};

}  // namespace pumice::detail::sycl_target
