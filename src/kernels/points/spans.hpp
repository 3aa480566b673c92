#pragma once

#include <cstdint>

#include "core/integer_math.hpp"

namespace pumice::detail {

/// Deals rows of `length` elements to items, `width` neighbouring elements to each.
struct Spans {
  struct Span {
    std::int64_t row, begin, end;
  };

  std::int64_t length;
  std::int64_t width;
  std::int64_t per_row;

  Spans(std::int64_t row_length, std::int64_t most)
      : length(row_length),
        width(greater<std::int64_t>(lesser(most, row_length), 1)),
        per_row(ceil_div(length, width)) {}

  PUMICE_HD Span operator[](std::int64_t item) const {
    if (per_row == 1) return {item, 0, length};
    const std::int64_t row = item / per_row;
    const std::int64_t begin = (item - row * per_row) * width;
    return {row, begin, lesser(begin + width, length)};
  }
};

}  // namespace pumice::detail
