#pragma once

#include "backends/sycl/tiles/team_place.hpp"
#include "backends/sycl/vectors.hpp"
#include "core/jobs/conv.hpp"

namespace pumice::detail::sycl_target {

/// One item's sums in a tile of rows times a matrix, without matrix units. Each group of 16 rows
/// has a team, which multiplies or skips as a whole.
template <class T, int Rows, int Columns>
class RowProducts {
  using Sum = SumOf<T>;
  using Place = TeamPlace<Columns >= 64 ? 4 : 8>;
  static constexpr int group_rows = SortedTiles::group_rows;
  static constexpr int lanes = gpu_lanes<Sum>;
  static constexpr int item_rows = group_rows / Place::rows;
  static constexpr int run_step = Place::columns * lanes;
  static constexpr int runs = Columns / run_step;
  static_assert(runs * run_step == Columns);

 public:
  using Element = T;
  using Staged = Sum;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int items = Rows / group_rows * team_items;
  static constexpr int band_rows = Rows;
  static constexpr int bands = 1;
  static constexpr int sub_group_items = 0;
  static constexpr bool is_for_this_target = true;

  PUMICE_IN_KERNEL RowProducts(sycl::nd_item<1> /*item*/, unsigned id)
      : group_(static_cast<int>(id / team_items)),
        row_(group_ * group_rows + Place(id).row),
        column_(Place(id).column * lanes) {
#pragma unroll
    for (int i = 0; i < item_rows * runs; ++i) sums_[i / runs][i % runs] = 0;
  }

  /// `groups` has a bit for each group of rows to multiply.
  template <int Depth, class Left, class Right>
  PUMICE_IN_KERNEL void add(const Left& left, const Right& right, unsigned groups) {
    if ((groups >> group_ & 1) == 0) return;
#pragma unroll
    for (int k = 0; k < Depth; k += lanes) {
      Vector<Sum> weights[lanes][runs];
#pragma unroll
      for (int i = 0; i < lanes * runs; ++i) {
        weights[i / runs][i % runs] =
            vector_at(&right.at[k + i / runs][column_ + i % runs * run_step]);
      }
#pragma unroll
      for (int r = 0; r < item_rows; ++r)
        add_row(sums_[r], vector_at(&left.at[row_ + r * Place::rows][k]), weights);
    }
  }

  PUMICE_IN_KERNEL void store(int /*band*/, Sum* to, int pitch) const {
#pragma unroll
    for (int i = 0; i < item_rows * runs; ++i) {
      const int at = (row_ + i / runs * Place::rows) * pitch + column_ + i % runs * run_step;
      *reinterpret_cast<Vector<Sum>*>(to + at) = sums_[i / runs][i % runs];
    }
  }

 private:
  PUMICE_IN_KERNEL static Vector<Sum> vector_at(const Sum* first) {
    return *reinterpret_cast<const Vector<Sum>*>(first);
  }

  PUMICE_IN_KERNEL static void add_row(Vector<Sum> (&sums)[runs], Vector<Sum> inputs,
                                       const Vector<Sum> (&weights)[lanes][runs]) {
#pragma unroll
    for (int i = 0; i < lanes * runs; ++i) {
      const Vector<Sum> spread = inputs[i / runs];
      sums[i % runs] =
          __builtin_elementwise_fma(spread, weights[i / runs][i % runs], sums[i % runs]);
    }
  }

  int group_;
  int row_;
  int column_;
  Vector<Sum> sums_[item_rows][runs];
};

}  // namespace pumice::detail::sycl_target
