#pragma once

#include "backends/sycl/conv/operands.hpp"

namespace pumice::detail::sycl_target {

/// The filter gradient for GPUs. A work-group owns a tile of one share's sums, and stages both rows
/// of a few pairs at a time in local memory. A work-item sums a small block in registers.
template <class T>
class GradientTiles {
 public:
  static constexpr int side = 64;
  static constexpr int chunk = 16;

  static void submit(sycl::handler& commands, const FilterGradientJob& job) {
    const std::int64_t groups = GradientOperands<T>{{job}}.tiles(side, side);
    commands.parallel_for(sycl::nd_range<1>(static_cast<std::size_t>(groups * items), items),
                          GradientTiles(job, commands));
  }

  static constexpr int item_rows = 8;
  static constexpr int item_columns = 4;
  static constexpr int items = side / item_rows * (side / item_columns);

  [[sycl::reqd_work_group_size(items)]] void operator()(sycl::nd_item<1> item) const {
    const auto tile = operands_.tile(static_cast<std::int64_t>(item.get_group(0)), side, side);
    const auto id = static_cast<int>(item.get_local_id(0));
    const int row = id / (side / item_columns) * item_rows;
    const int column = id % (side / item_columns) * item_columns;

    T sums[item_rows][item_columns] = {};
    for (std::int64_t first = tile.share.begin; first < tile.share.end; first += tile.share.step) {
      stage(tile, first, id);
      sycl::group_barrier(item.get_group());
#pragma unroll 2
      for (int k = 0; k < chunk; ++k) {
#pragma unroll
        for (int i = 0; i < item_rows * item_columns; ++i) {
          T& sum = sums[i / item_columns][i % item_columns];
          sum = sycl::fma(staged_input(k, row + i / item_columns),
                          staged_gradient(k, column + i % item_columns), sum);
        }
      }
      sycl::group_barrier(item.get_group());
    }
#pragma unroll
    for (int i = 0; i < item_rows * item_columns; ++i) {
      tile.store(row + i / item_columns, column + i % item_columns,
                 sums[i / item_columns][i % item_columns]);
    }
  }

 private:
  GradientTiles(const FilterGradientJob& job, sycl::handler& commands)
      : operands_{{job}}, local_(2 * chunk * side, commands) {}

  T& staged_input(int k, int channel) const { return local_[k * side + channel]; }
  T& staged_gradient(int k, int channel) const { return local_[(chunk + k) * side + channel]; }

  void stage(const typename GradientOperands<T>::Tile& tile, std::int64_t first, int id) const {
    const int c = id % side;
#pragma unroll
    for (int pass = 0; pass < chunk; pass += items / side) {
      const int k = pass + id / side;
      const bool exists = first + k < tile.share.end;
      const Pair pair = exists ? operands_.job.pairs.pair(first + k) : Pair{};
      staged_input(k, c) =
          exists && c < tile.rows ? operands_.input(pair.entry, tile.first_in + c) : 0;
      staged_gradient(k, c) =
          exists && c < tile.columns ? operands_.gradient_row(pair)[tile.first_out + c] : 0;
    }
  }

  GradientOperands<T> operands_;
  sycl::local_accessor<T> local_;
};

}  // namespace pumice::detail::sycl_target
