#pragma once

// `Products` are one item's part in a tile's sums. They have `rows`, `columns` and `items`. They
// `add` the products of two panels, and `store` each of their `bands`, which has `band_rows` rows.

#include <cstddef>

#include "backends/sycl/vectors.hpp"

namespace pumice::detail::sycl_target {

/// Local memory through which sums pass from the items that made them to items that write whole
/// rows. It takes as many bands at a time as fit in `Bytes`, from each of `Layers` sets of items.
template <class Products, std::size_t Bytes, int Layers = 1>
struct alignas(32) Sheet {
  using Sum = SumOf<typename Products::Element>;
  static constexpr int pitch = Products::columns + 8;
  static constexpr int bands = [] {
    constexpr std::size_t band_bytes = sizeof(Sum) * Layers * Products::band_rows * pitch;
    int count = Products::bands;
    while (count > 1 && (Products::bands % count != 0 || count * band_bytes > Bytes)) --count;
    return count;
  }();
  static constexpr int rows = bands * Products::band_rows;

  Sum at[Layers][rows][pitch];

  /// Calls `take(first row)` each time that this holds the next rows.
  template <class Take>
  PUMICE_IN_KERNEL void drain(sycl::group<1> group, Products& products, int layer,
                              const Take& take) {
#pragma unroll 1
    for (int first = 0; first < Products::bands; first += bands) {
      sycl::group_barrier(group);
#pragma unroll
      for (int band = 0; band < Products::bands; ++band) {
        if (band / bands * bands != first) continue;
        products.store(band, at[layer][band % bands * Products::band_rows], pitch);
      }
      sycl::group_barrier(group);
      take(first * Products::band_rows);
    }
  }

  /// The layers' total.
  PUMICE_IN_KERNEL Vector<Sum> vector_at(int row, int column) const {
    auto total = *reinterpret_cast<const Vector<Sum>*>(&at[0][row][column]);
#pragma unroll
    for (int layer = 1; layer < Layers; ++layer) {
      total += *reinterpret_cast<const Vector<Sum>*>(&at[layer][row][column]);
    }
    return total;
  }
};

}  // namespace pumice::detail::sycl_target
