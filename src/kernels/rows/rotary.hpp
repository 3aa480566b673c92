#pragma once

// Rotary encoding. Each axis of a voxel's cell has an equal share of a head's channels. Channel i
// of a share's first half and channel i of its second half are a pair, which is turned by the angle
// `cell * base^(-i / half)`.

#include "core/elements.hpp"
#include "core/formulas/formula.hpp"
#include "kernels/geometry/cell.hpp"
#include "kernels/rows/channels.hpp"

namespace pumice::detail {

template <class Sum>
struct alignas(2 * sizeof(Sum)) Turn {
  Sum cosine;
  Sum sine;
};

/// Row: one pair of a voxel's head, with a single channel. All heads share the table.
template <class T>
struct TabulateTurns {
  using Element = T;
  using Sum = SumOf<T>;
  CellArray cells;
  /// The pairs of one axis.
  int half;
  Sum base;
  /// 1, or -1 to turn back.
  Sum direction;
  /// [voxels, axes, half].
  Turn<Sum>* turns;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t item, Span /*span*/) const {
    const int axes = cells.columns - 1;
    const std::int64_t share = item / half;
    const auto exponent = static_cast<Sum>(item - share * half) / static_cast<Sum>(half);
    const std::int32_t cell = cells.values[share / axes * cells.columns + 1 + share % axes];
    const Sum angle = static_cast<Sum>(cell) * (direction / math::pow(base, exponent));
    turns[item] = {math::cos(angle), math::sin(angle)};
  }
};

/// Row: a voxel. Turns the first `turned` channels, which are whole heads, and copies the rest.
template <class T>
struct TurnPairs {
  using Element = T;
  using Sum = SumOf<T>;
  RowArray<const T> features;
  RowArray<const Turn<Sum>> turns;
  RowArray<T> out;
  int turned;
  int half;
  int head_size;

  template <class Span>
  PUMICE_HD void operator()(std::int64_t row, Span span) const {
    const T* x = features[row];
    auto values = span.filled(Sum{0});
    // The share's first pair in the table, and the channel's place in the share.
    int first_pair = span.first % head_size / (2 * half) * half;
    int place = span.first % (2 * half);
    span.read(x, [&](int c, Sum own) {
      const int channel = span.first + c;
      values.at[c] = own;
      if (channel >= turned) return;
      const bool is_first = place < half;
      const Turn<Sum> turn = turns[row][first_pair + (is_first ? place : place - half)];
      const Sum other = x[is_first ? channel + half : channel - half];
      values.at[c] = own * turn.cosine + (is_first ? -other : other) * turn.sine;
      if (++place < 2 * half) return;
      place = 0;
      first_pair = 2 * (first_pair + half) < head_size ? first_pair + half : 0;
    });
    span.write(out[row], [&](int c) { return values.at[c]; });
  }
};

}  // namespace pumice::detail
