#pragma once

// Takes the place of the header of this name in a plug-in for tests. Any device then has one of
// each shape of matrix unit, in plain code, so the kernels around them run without the hardware.

#include <cstdlib>
#include <string>

#include "backends/sycl/device_traits.hpp"
#include "backends/sycl/tiles/panels.hpp"

namespace pumice::detail::sycl_target {

template <class T, Vendor Maker, int Items, int Rows, int Columns>
class MatrixUnit {
 public:
  using Element = T;
  using Staged = std::conditional_t<is_half<T>, T, Tf32>;
  static constexpr Vendor vendor = Maker;
  static constexpr int items = Items;
  static constexpr int sub_group_items = 0;
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int depth = 32 / sizeof(T);
  static constexpr bool reads_turned = Maker != Vendor::intel;
  static constexpr bool is_for_this_target = true;

  /// `PUMICE_TEST_SUB_GROUP` picks the vendor.
  static bool is_in(const DeviceTraits& device) {
    const char* chosen = std::getenv("PUMICE_TEST_SUB_GROUP");
    return device.is_gpu && chosen != nullptr && std::to_string(Items) == chosen;
  }

  /// Read in place.
  struct Right {
    const Staged* first;
    int row_stride;
    int column_stride;

    float at(int row, int column) const {
      const Staged value = first[row * row_stride + column * column_stride];
      if constexpr (is_half<T>) {
        return value;
      } else {
        return from_bits<float>(value.bits);
      }
    }
  };
  template <bool turned>
  using Left = Right;
  struct Sums {
    float at[Rows * Columns / Items];
  };

  explicit MatrixUnit(sycl::nd_item<1> item) : group_(item.get_group()) {}

  void meet() const { sycl::group_barrier(group_); }
  bool any(bool value) const { return sycl::any_of_group(group_, value); }
  void clear(Sums& sums) const { sums = {}; }

  template <bool turned, class Source>
  void load_left(Right& left, const Source& panel, int line, int element) const {
    left = {&panel.at[line][element], turned ? 1 : Source::pitch, turned ? Source::pitch : 1};
  }
  template <class Source>
  void load_right(Right& right, const Source& panel, int line, int element) const {
    load_left<false>(right, panel, line, element);
  }

  [[gnu::noinline]] void add(Sums& sums, const Right& left, const Right& right) const {
    each_own(sums, [&](float& sum, int row, int column) {
      for (int k = 0; k < depth; ++k) sum += left.at(row, k) * right.at(k, column);
    });
  }
  void load(Sums& sums, const float* from, int pitch) const {
    each_own(sums, [&](float& sum, int row, int column) { sum = from[row * pitch + column]; });
  }
  void store(Sums& sums, float* to, int pitch) const {
    each_own(sums, [&](float& sum, int row, int column) { to[row * pitch + column] = sum; });
  }

 private:
  template <class Visit>
  void each_own(Sums& sums, const Visit& visit) const {
#pragma unroll 1
    for (int i = static_cast<int>(group_.get_local_id(0) % Items); i < Rows * Columns; i += Items) {
      visit(sums.at[i / Items], i / Columns, i % Columns);
    }
  }

  sycl::group<1> group_;
};

/// The dtypes differ only in the units' own code, so each shape gets one.
template <class T, class Visit>
void for_each_unit(const Visit& visit) {
  if constexpr (std::is_same_v<T, Float16>) {
    visit.template operator()<MatrixUnit<T, Vendor::nvidia, 32, 16, 16>>();
    visit.template operator()<MatrixUnit<T, Vendor::intel, 16, 8, 16>>();
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    visit.template operator()<MatrixUnit<T, Vendor::amd, 64, 16, 16>>();
    visit.template operator()<MatrixUnit<T, Vendor::intel, 8, 8, 8>>();
  } else {
    visit.template operator()<MatrixUnit<T, Vendor::intel, 16, 8, 16>>();
  }
}

}  // namespace pumice::detail::sycl_target
