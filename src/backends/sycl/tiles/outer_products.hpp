#pragma once

#include "backends/sycl/tiles/team_place.hpp"
#include "backends/sycl/vectors.hpp"

namespace pumice::detail::sycl_target {

/// One item's sums in a square of outer products, without matrix units. Its rows, and its columns,
/// come in runs of a vector, which interleave with the other items'.
template <class T, int Side, int ItemRows>
class OuterProducts {
  using Sum = SumOf<T>;
  using Place = TeamPlace<8>;
  static constexpr int lanes = gpu_lanes<Sum>;
  static constexpr int item_columns = 8;
  static constexpr int down = Side / ItemRows;
  static constexpr int across = Side / item_columns;
  static_assert(down % Place::rows == 0 && across % Place::columns == 0);

 public:
  using Element = T;
  using Staged = Sum;
  static constexpr int rows = Side;
  static constexpr int columns = Side;
  static constexpr int items = down * across;
  static constexpr int bands = ItemRows / lanes;
  static constexpr int band_rows = down * lanes;
  static constexpr bool reads_turned = true;
  static constexpr int sub_group_items = 0;
  static constexpr bool is_for_this_target = true;

  PUMICE_IN_KERNEL OuterProducts(sycl::nd_item<1> /*item*/, unsigned id)
      : y_(id / team_items / teams_across * Place::rows + Place(id).row),
        x_(id / team_items % teams_across * Place::columns + Place(id).column) {
#pragma unroll
    for (int i = 0; i < ItemRows * runs; ++i) sums_[i / runs][i % runs] = 0;
  }

  /// Each operand is `Side` elements of local memory.
  PUMICE_IN_KERNEL void add_one(const Vector<Sum>* left, const Vector<Sum>* right) {
    Vector<Sum> a[bands];
    Vector<Sum> b[runs];
#pragma unroll
    for (int i = 0; i < bands; ++i) a[i] = left[i * down + y_];
#pragma unroll
    for (int j = 0; j < runs; ++j) b[j] = right[j * across + x_];
#pragma unroll
    for (int i = 0; i < ItemRows * runs; ++i) {
      const int row = i / runs;
      const Vector<Sum> spread = a[row / lanes][row % lanes];
      sums_[row][i % runs] = __builtin_elementwise_fma(spread, b[i % runs], sums_[row][i % runs]);
    }
  }

  /// Both panels have a line for each step of the depth.
  template <int Depth, class Left, class Right>
  PUMICE_IN_KERNEL void add_turned(const Left& left, const Right& right, int first) {
#pragma unroll 4
    for (int k = 0; k < Depth; ++k) {
      add_one(reinterpret_cast<const Vector<Sum>*>(left.at[first + k]),
              reinterpret_cast<const Vector<Sum>*>(right.at[first + k]));
    }
  }

  /// Calls `visit(row, first column, sums)` for each run of a band's columns.
  template <class Visit>
  PUMICE_IN_KERNEL void each_run(int band, const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < lanes * runs; ++i) {
      visit(y_ * lanes + i / runs, (i % runs * across + x_) * lanes,
            sums_[band * lanes + i / runs][i % runs]);
    }
  }

  PUMICE_IN_KERNEL void store(int band, Sum* to, int pitch) const {
    each_run(band, [&](int row, int column, Vector<Sum> sums) PUMICE_IN_KERNEL {
      *reinterpret_cast<Vector<Sum>*>(to + row * pitch + column) = sums;
    });
  }

 private:
  static constexpr int runs = item_columns / lanes;
  static constexpr int teams_across = across / Place::columns;

  int y_;
  int x_;
  Vector<Sum> sums_[ItemRows][runs];
};

}  // namespace pumice::detail::sycl_target
