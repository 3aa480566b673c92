#pragma once

// A checked neighbour list whose edges have their places in a filter.

#include <array>
#include <string_view>

#include <pumice/sparse/continuous_conv.hpp>

#include "sparse/checked_list.hpp"

namespace pumice::detail {

/// A filter's taps along x, y and z.
using FilterSize = std::array<int, 3>;

enum class Centres : std::uint8_t { outputs, inputs };

struct PlacedList {
  EdgeList edges;  ///< Its index is int32, and it has no taps.
  Tensor places;   ///< [edges, 4], as Place has them, in the dtype of sums.
  FilterSize size;
  bool is_on_taps;
  Tensor place_order{};  ///< int32 [edges]: each one's row of `places`. Empty if they are in order.

  int taps() const { return size[0] * size[1] * size[2]; }
  /// The same edges and places, with their ends swapped. This list must not be such a one itself.
  PlacedList inverted(const Stream& stream) const;
};

/// Checks the contents of `list` and all of `placement`, for which it waits once.
PlacedList place_edges(std::string_view op, const Stream& stream, const CheckedList& list,
                       const sparse::FilterPlacement& placement, Centres centres,
                       const FilterSize& size, DType dtype);

}  // namespace pumice::detail
