#pragma once

#include "backends/sycl/tiles/matrix_units.hpp"
#include "core/jobs/conv.hpp"

namespace pumice::detail::sycl_target {

/// One sub-group's sums in a tile, on matrix units. `Down` by `Across` of them share the tile, and
/// take turns at its groups of 16 rows.
template <class Unit, int Rows, int Columns, int Down, int Across>
class UnitProducts {
  static constexpr int group_rows = SortedTiles::group_rows;
  static constexpr int high = group_rows / Unit::rows;
  static constexpr int wide = Columns / Across / Unit::columns;
  static_assert(wide * Unit::columns * Across == Columns);

 public:
  using Element = typename Unit::Element;
  using Staged = typename Unit::Staged;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int items = Down * Across * Unit::items;
  static constexpr int step_depth = Unit::depth;
  static constexpr int band_rows = Down * group_rows;
  static constexpr int bands = Rows / band_rows;
  static constexpr bool reads_turned = Unit::reads_turned;
  static constexpr int sub_group_items = Unit::sub_group_items;
  static constexpr bool is_for_this_target = Unit::is_for_this_target;
  static_assert(bands * band_rows == Rows);

  PUMICE_IN_KERNEL UnitProducts(sycl::nd_item<1> item, unsigned id)
      : unit_(item),
        first_group_(id / Unit::items % Down),
        column_(id / Unit::items / Down * (Columns / Across)) {
#pragma unroll
    for (int i = 0; i < bands * high * wide; ++i) unit_.clear(sums_[i / wide][i % wide]);
  }

  /// The left panel has a line for each row. `groups` has a bit for each group of them to multiply.
  template <int Depth, class Left, class Right>
  PUMICE_IN_KERNEL void add(const Left& left, const Right& right, unsigned groups) {
    const auto has = [&](int band) { return (groups >> first_group_ >> band * Down & 1) != 0; };
    bool has_any = false;
#pragma unroll
    for (int band = 0; band < bands; ++band) has_any |= has(band);
    // Several steps share a branch, as far as their right operands fit in registers.
    constexpr int steps = Depth / Unit::depth % 2 == 0 && wide <= 4 ? 2 : 1;
    if (has_any) add_bands<Depth, steps, false>(left, right, 0, has);
  }

  /// The factors for one step of the depth, for all rows.
  struct Step {
    typename Unit::template Left<false> left[bands * high];
    typename Unit::Right right[wide];
  };

  template <class Left, class Right>
  PUMICE_IN_KERNEL void load(Step& step, const Left& left, const Right& right, int k) const {
#pragma unroll
    for (int j = 0; j < wide; ++j)
      unit_.load_right(step.right[j], right, k, column_ + j * Unit::columns);
#pragma unroll
    for (int i = 0; i < bands * high; ++i) {
      unit_.template load_left<false>(step.left[i], left, row_of(i / high, i % high), k);
    }
  }

  PUMICE_IN_KERNEL void add(const Step& step) {
#pragma unroll
    for (int i = 0; i < bands * high * wide; ++i)
      unit_.add(sums_[i / wide][i % wide], step.left[i / wide], step.right[i % wide]);
  }

  /// Keeps the compiler from moving loads and stores across this point.
  PUMICE_IN_KERNEL void meet() const { unit_.meet(); }

  /// Both panels were given a line for each step of the depth.
  template <int Depth, class Left, class Right>
  PUMICE_IN_KERNEL void add_turned(const Left& left, const Right& right, int first) {
    add_bands<Depth, 1, reads_turned>(left, right, first, [](int /*band*/) { return true; });
  }

  PUMICE_IN_KERNEL void store(int band, float* to, int pitch) {
#pragma unroll
    for (int i = 0; i < high * wide; ++i) {
      const int row = row_of(0, i / wide);
      unit_.store(sums_[band * high + i / wide][i % wide],
                  to + row * pitch + column_ + i % wide * Unit::columns, pitch);
    }
  }

 private:
  PUMICE_IN_KERNEL int row_of(int band, int fragment) const {
    return band * band_rows + first_group_ * group_rows + fragment * Unit::rows;
  }

  template <int Depth, int Steps, bool Turned, class Left, class Right, class Has>
  PUMICE_IN_KERNEL void add_bands(const Left& left, const Right& right, int first, const Has& has) {
#pragma unroll
    for (int start = 0; start < Depth; start += Steps * Unit::depth) {
      const auto k = [&](int step) { return first + start + step * Unit::depth; };
      typename Unit::Right b[Steps][wide];
#pragma unroll
      for (int i = 0; i < Steps * wide; ++i) {
        unit_.load_right(b[i / wide][i % wide], right, k(i / wide),
                         column_ + i % wide * Unit::columns);
      }
#pragma unroll
      for (int band = 0; band < bands; ++band) {
        if (!has(band)) continue;
#pragma unroll
        for (int i = 0; i < Steps * high; ++i) {
          const int row = row_of(band, i % high);
          typename Unit::template Left<Turned> a;
          unit_.template load_left<Turned>(a, left, Turned ? k(i / high) : row,
                                           Turned ? row : k(i / high));
#pragma unroll
          for (int j = 0; j < wide; ++j)
            unit_.add(sums_[band * high + i % high][j], a, b[i / high][j]);
        }
      }
    }
  }

  Unit unit_;
  int first_group_;
  int column_;
  typename Unit::Sums sums_[bands * high][wide];
};

}  // namespace pumice::detail::sycl_target
