#pragma once

// The inner loops of reductions. Their order of operations is the same at every vector width.

#include <algorithm>
#include <cstdint>

#include "backends/cpu/vector_loops.hpp"
#include "kernels/tensor/reducers.hpp"

namespace pumice::detail::cpu_target {

template <Op op, class T>
struct Fold {
  using Value = std::conditional_t<op == Op::add || op == Op::multiply, Total<T>, Computed<T>>;
  static constexpr bool is_extreme = op == Op::minimum || op == Op::maximum;
  static constexpr int row_lanes = 16;
  static constexpr int wide_lanes = std::min<int>(256 / sizeof(Value), 128);
  static constexpr int wide_block = 8 * wide_lanes;

  static Value join(Value a, Value b) { return Formula<op>::apply(a, b); }
  static Value one(const T* at) { return static_cast<Value>(static_cast<Computed<T>>(*at)); }
  static Value four(const T* at, std::int64_t step) {
    return join(join(one(at), one(at + step)), join(one(at + 2 * step), one(at + 3 * step)));
  }

  static Value short_row(const T* row, std::int64_t length) {
    Value lanes[row_lanes];
    std::fill_n(lanes, row_lanes, identity<op, Value>());
    std::int64_t at = 0;
    for (; !is_extreme && at + 4 * row_lanes <= length; at += 4 * row_lanes) {
#pragma omp simd
      for (int i = 0; i < row_lanes; ++i) lanes[i] = join(lanes[i], four(row + at + i, row_lanes));
    }
    for (; at + row_lanes <= length; at += row_lanes) {
#pragma omp simd
      for (int i = 0; i < row_lanes; ++i) lanes[i] = join(lanes[i], one(row + at + i));
    }
    Value value = join_lanes<row_lanes>(lanes);
    for (std::int64_t left = length % row_lanes; left > 0; --left)
      value = join(value, one(row + at++));
    return value;
  }

  /// Reads strictly in order, as the processor's prefetcher needs: a tree's loads would halve the
  /// speed from memory.
  static Value long_total(const T* row, std::int64_t length) {
    Value lanes[wide_lanes];
    std::fill_n(lanes, wide_lanes, identity<op, Value>());
    for (; length >= wide_block; length -= wide_block, row += wide_block) {
      Value part[wide_lanes];
      std::fill_n(part, wide_lanes, identity<op, Value>());
#pragma GCC unroll 1
      for (std::int64_t at = 0; at < wide_block; at += wide_lanes) {
#pragma omp simd
        for (int i = 0; i < wide_lanes; ++i) part[i] = join(part[i], one(row + at + i));
      }
#pragma omp simd
      for (int i = 0; i < wide_lanes; ++i) lanes[i] = join(lanes[i], part[i]);
    }
    const Value total = join_lanes<wide_lanes>(lanes);
    return length > 0 ? join(total, short_row(row, length)) : total;
  }

  /// An extreme needs no tree, and may meet an element twice.
  static Value long_extreme(const T* row, std::int64_t length) {
    Value lanes[wide_lanes];
    for (int i = 0; i < wide_lanes; ++i) lanes[i] = one(row + length - wide_lanes + i);
    for (std::int64_t at = 0; at + wide_lanes < length; at += wide_lanes) {
#pragma omp simd
      for (int i = 0; i < wide_lanes; ++i) lanes[i] = join(lanes[i], one(row + at + i));
    }
    return join_lanes<wide_lanes>(lanes);
  }

  template <int count>
  static Value join_lanes(Value* lanes) {
    if constexpr (count == 4) {
      return join(join(lanes[0], lanes[2]), join(lanes[1], lanes[3]));
    } else {
#pragma omp simd
      for (int i = 0; i < count / 2; ++i) lanes[i] = join(lanes[i], lanes[i + count / 2]);
      return join_lanes<count / 2>(lanes);
    }
  }

  /// Reduces `count` rows that follow one another.
  static void rows(void* target, const void* source, std::int64_t count, std::int64_t length) {
    auto* values = static_cast<Value*>(target);
    const auto* row = static_cast<const T*>(source);
    if (is_extreme && length >= wide_lanes) {
      for (std::int64_t i = 0; i < count; ++i) values[i] = long_extreme(row + i * length, length);
      return;
    }
    if (!is_extreme && length >= wide_block) {
      for (std::int64_t i = 0; i < count; ++i) values[i] = long_total(row + i * length, length);
      return;
    }
    if (length >= row_lanes) {
      for (std::int64_t i = 0; i < count; ++i) values[i] = short_row(row + i * length, length);
      return;
    }
    // Across short rows, so that no step waits for the one before.
    constexpr std::int64_t group = 256;
    for (std::int64_t first = 0; first < count; first += group) {
      const std::int64_t last = std::min(count, first + group);
      for (std::int64_t i = first; i < last; ++i) values[i] = one(row + i * length);
      for (std::int64_t at = 1; at < length; ++at) {
        PUMICE_INDEPENDENT
        for (auto i = first; i < last; ++i) values[i] = join(values[i], one(row + i * length + at));
      }
    }
  }

  /// Joins `count` rows of `width` elements, `step` apart, into one row of values.
  static void columns(void* target, const void* source, std::int64_t count, std::int64_t step,
                      std::int64_t width, bool fresh) {
    auto* values = static_cast<Value*>(target);
    const auto* row = static_cast<const T*>(source);
    if (fresh) std::fill_n(values, width, identity<op, Value>());
    for (; count >= 4; count -= 4, row += 4 * step) {
      PUMICE_INDEPENDENT
      for (std::int64_t i = 0; i < width; ++i) values[i] = join(values[i], four(row + i, step));
    }
    for (; count > 0; --count, row += step) {
      PUMICE_INDEPENDENT
      for (std::int64_t i = 0; i < width; ++i) values[i] = join(values[i], one(row + i));
    }
  }
};

}  // namespace pumice::detail::cpu_target
