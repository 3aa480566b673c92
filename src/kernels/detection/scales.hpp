#pragma once

// Joins the voxels of several scales on one plane.

#include <cstdint>

#include "core/device_code.hpp"
#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "kernels/geometry/cell.hpp"

namespace pumice::detail {

/// The rows of several values, numbered in turn.
struct Scales {
  static constexpr int most = 8;

  struct Part {
    const std::int32_t* cells;
    const void* features;
    std::int64_t stride;
    std::int32_t first_row;
    std::int32_t scale;
  };

  Part parts[most];
  int count;

  PUMICE_HD Part part_of(std::int64_t row) const {
    Part found = parts[0];
    PUMICE_UNROLL
    for (int i = 1; i < most; ++i) {
      if (i < count && row >= parts[i].first_row) found = parts[i];
    }
    return found;
  }
};

/// Item: a row. Its first coordinate becomes 0, and the others are scaled.
struct FlattenCells {
  static constexpr int cost = 20;
  Scales scales;
  CellArray out;

  PUMICE_HD void operator()(std::int64_t row) const {
    const Scales::Part part = scales.part_of(row);
    const std::int32_t* cell = part.cells + (row - part.first_row) * out.columns;
    std::int32_t* flat = out.values + row * out.columns;
    flat[0] = cell[0];
    flat[1] = 0;
    for (int c = 2; c < out.columns; ++c) flat[c] = cell[c] * part.scale;
  }
};

/// Item: a span of channels of a group of rows, which it sums in their order.
template <class T>
struct SumScales {
  static constexpr int span = 8;
  static constexpr int cost = 60;
  Scales scales;
  /// As in CellGroups.
  const std::int32_t* order;
  const std::int32_t* starts;
  int channels;
  T* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    const int spans = ceil_div(channels, int{span});
    const std::int64_t group = item / spans;
    const int first = static_cast<int>(item - group * spans) * span;
    Computed<T> sums[span] = {};
    for (int i = starts[group]; i < starts[group + 1]; ++i) {
      const Scales::Part part = scales.part_of(order[i]);
      const T* row =
          static_cast<const T*>(part.features) + (order[i] - part.first_row) * part.stride;
      PUMICE_UNROLL
      for (int c = 0; c < span; ++c) {
        if (first + c < channels) sums[c] += static_cast<Computed<T>>(row[first + c]);
      }
    }
    PUMICE_UNROLL
    for (int c = 0; c < span; ++c) {
      if (first + c < channels) out[group * channels + first + c] = static_cast<T>(sums[c]);
    }
  }
};

}  // namespace pumice::detail
