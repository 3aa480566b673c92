#pragma once

#include "backends/sycl/tiles/team_place.hpp"
#include "backends/sycl/vectors.hpp"
#include "core/jobs/conv.hpp"

namespace pumice::detail::sycl_target {

/// One item's sums in a tile of rows times a matrix, without matrix units. `Down` by `Across` teams
/// share the tile, and take turns at its groups of 16 rows. A team's items stand in `PlaceRows`.
template <class T, int Rows, int Columns, int Down, int Across, int PlaceRows, int Unroll = 1>
class RowProducts {
  using Sum = SumOf<T>;
  using Place = TeamPlace<PlaceRows>;
  static constexpr int group_rows = SortedTiles::group_rows;
  static constexpr int lanes = gpu_lanes<Sum>;
  static constexpr int item_rows = group_rows / Place::rows;
  static constexpr int run_step = Place::columns * lanes;
  static constexpr int runs = Columns / Across / run_step;
  static_assert(runs * run_step * Across == Columns);

 public:
  using Element = T;
  using Staged = Sum;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int items = Down * Across * team_items;
  static constexpr int band_rows = Down * group_rows;
  static constexpr int bands = Rows / band_rows;
  static constexpr int sub_group_items = 0;
  static constexpr bool is_for_this_target = true;

  PUMICE_IN_KERNEL RowProducts(sycl::nd_item<1> /*item*/, unsigned id)
      : first_group_(id / team_items % Down),
        row_(first_group_ * group_rows + Place(id).row),
        column_(id / team_items / Down * (Columns / Across) + Place(id).column * lanes) {
#pragma unroll
    for (int i = 0; i < bands * item_rows * runs; ++i) sums_[i / runs][i % runs] = 0;
  }

  /// `groups` has a bit for each group of rows to multiply.
  template <int Depth, class Left, class Right>
  PUMICE_IN_KERNEL void add(const Left& left, const Right& right, unsigned groups) {
    const auto has = [&](int band) { return (groups >> first_group_ >> band * Down & 1) != 0; };
    bool has_any = false;
#pragma unroll
    for (int band = 0; band < bands; ++band) has_any |= has(band);
    if (!has_any) return;
#pragma unroll Unroll
    for (int k = 0; k < Depth; k += lanes) {
      Vector<Sum> weights[lanes][runs];
#pragma unroll
      for (int i = 0; i < lanes * runs; ++i) {
        weights[i / runs][i % runs] =
            vector_at(&right.at[k + i / runs][column_ + i % runs * run_step]);
      }
#pragma unroll
      for (int band = 0; band < bands; ++band) {
        if (bands > 1 && !has(band)) continue;
#pragma unroll
        for (int r = 0; r < item_rows; ++r) {
          add_row(sums_[band * item_rows + r],
                  vector_at(&left.at[band * band_rows + row_ + r * Place::rows][k]), weights);
        }
      }
    }
  }

  PUMICE_IN_KERNEL void store(int band, Sum* to, int pitch) const {
#pragma unroll
    for (int i = 0; i < item_rows * runs; ++i) {
      Sum* row = to + (row_ + i / runs * Place::rows) * pitch;
      *reinterpret_cast<Vector<Sum>*>(row + column_ + i % runs * run_step) =
          sums_[band * item_rows + i / runs][i % runs];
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

  int first_group_;
  int row_;
  int column_;
  Vector<Sum> sums_[bands * item_rows][runs];
};

}  // namespace pumice::detail::sycl_target
