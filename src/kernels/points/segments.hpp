#pragma once

// Ragged arrays. Segment `s` has the positions from `splits[s]` up to `splits[s + 1]`.

#include "core/formulas/formula.hpp"
#include "kernels/geometry/lists.hpp"
#include "kernels/points/spans.hpp"
#include "kernels/rows/channels.hpp"

namespace pumice::detail {

/// Runs twice, so that a long segment is shared among many items. In the first pass an item is some
/// channels of a chunk of positions, which it reduces if they all lie in one segment. In the second
/// it is some channels of a segment.
template <class T>
struct ReduceSegments {
  using Sum = std::conditional_t<std::is_integral_v<T>, std::int64_t, Computed<T>>;
  static constexpr int chunk = 512;

  const std::int64_t* splits;
  std::int64_t segments;
  /// The row at each position. Null if they are in order.
  const std::int32_t* order;
  RowArray<const T> values;
  Spans channels;
  bool averages;
  RowArray<Sum> chunk_values;
  RowArray<T> out;
  /// Both are set for a maximum, and get the row that holds each value, or -1.
  RowArray<std::int32_t> chunk_winners;
  RowArray<std::int64_t> winners;
  bool is_first_pass = true;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Spans::Span span = channels[item];
    if (is_first_pass && !lies_in_one_segment(span.row * chunk)) return;
    winners.values != nullptr ? reduce_span<true>(span) : reduce_span<false>(span);
  }

 private:
  template <int Width, bool IsMax>
  struct Running {
    Sum value[Width]{};
    std::int32_t winner[Width];

    PUMICE_HD Running() {
      for (std::int32_t& row : winner) row = -1;
    }
    PUMICE_HD void add(int c, Sum x, std::int32_t row) {
      if constexpr (IsMax) {
        const bool wins = winner[c] < 0 || beats(x, value[c]);
        value[c] = wins ? x : value[c];
        winner[c] = wins ? row : winner[c];
      } else {
        value[c] = static_cast<Sum>(wrapping(value[c]) + wrapping(x));
      }
    }
  };

  PUMICE_HD bool lies_in_one_segment(std::int64_t begin) const {
    const std::int64_t next = count_below(splits, segments + 1, begin + 1);
    return next <= segments && splits[next] >= begin + chunk;
  }

  template <bool IsMax>
  PUMICE_HD void reduce_span(Spans::Span span) const {
    std::int64_t c = span.begin;
    if constexpr (!PUMICE_DEVICE_PASS) {
      for (; c + 16 <= span.end; c += 16) reduce<16, IsMax>(span.row, c);
      for (; c + 4 <= span.end; c += 4) reduce<4, IsMax>(span.row, c);
      if (c + 3 == span.end) return reduce<3, IsMax>(span.row, c);
    }
    for (; c < span.end; ++c) reduce<1, IsMax>(span.row, c);
  }

  template <int Width, bool IsMax>
  PUMICE_HD void reduce(std::int64_t target, std::int64_t first) const {
    Running<Width, IsMax> running;
    const auto add_rows = [&](std::int64_t from, std::int64_t to) {
      for (std::int64_t i = from; i < to; ++i) {
        const std::int64_t row = order != nullptr ? order[i] : i;
        for (int c = 0; c < Width; ++c) {
          running.add(c, static_cast<Sum>(values[row][first + c]), static_cast<std::int32_t>(row));
        }
      }
    };
    std::int64_t begin = is_first_pass ? target * chunk : splits[target];
    const std::int64_t end = is_first_pass ? begin + chunk : splits[target + 1];
    const std::int64_t count = end - begin;
    if (count >= chunk && !is_first_pass) {
      add_rows(begin, round_up(begin, int{chunk}));
      for (std::int64_t i = ceil_div(begin, int{chunk}); i < end / chunk; ++i) {
        for (int c = 0; c < Width; ++c) {
          running.add(c, chunk_values[i][first + c], IsMax ? chunk_winners[i][first + c] : 0);
        }
      }
      begin = end / chunk * chunk;
    }
    add_rows(begin, end);

    for (int c = 0; c < Width; ++c) {
      const Sum value = running.value[c];
      if (is_first_pass) {
        chunk_values[target][first + c] = value;
        if (IsMax) chunk_winners[target][first + c] = running.winner[c];
      } else {
        const bool divides = averages && count > 0;
        out[target][first + c] = static_cast<T>(divides ? value / static_cast<Sum>(count) : value);
        if (IsMax) winners[target][first + c] = running.winner[c];
      }
    }
  }
};

/// Item: a span of positions. Writes each one's segment.
struct NameSegments {
  const std::int64_t* splits;
  std::int64_t segments;
  Spans positions;
  std::int64_t* ids;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Spans::Span span = positions[item];
    std::int64_t segment = 0;
    for (std::int64_t i = span.begin; i < span.end; ++i) {
      if (splits[segment + 1] <= i) ++segment;
      if (splits[segment + 1] <= i) segment = count_below(splits, segments, i + 1) - 1;
      ids[i] = segment;
    }
  }
};

/// Item: a span of a dense row's words. Those that its segment does not fill come from `padding`.
template <class Word>
struct PadSegments {
  const std::int64_t* splits;
  const Word* values;
  std::int64_t words_per_value;
  const Word* padding;
  Spans words;
  Word* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    const auto [row, begin, end] = words[item];
    const Word* own = values + splits[row] * words_per_value;
    const std::int64_t filled = lesser(end, (splits[row + 1] - splits[row]) * words_per_value);
    Word* target = out + row * words.length;
    for (std::int64_t i = begin; i < filled; ++i) target[i] = own[i];
    for (std::int64_t i = greater(begin, filled); i < end; ++i) target[i] = padding[i];
  }
};

}  // namespace pumice::detail
