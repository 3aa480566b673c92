#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/rows/batch_norm.hpp"
#include "kernels/rows/batches.hpp"
#include "kernels/rows/rotary.hpp"
#include "kernels/rows/taps.hpp"

namespace pumice::detail {

template <template <class> class... Functors>
using InEveryFloat = std::variant<Functors<Float16>..., Functors<BFloat16>..., Functors<float>...,
                                  Functors<double>...>;

/// Calls one of these functors as `functor(row, Channels)`, until every channel of every row is
/// covered. Listing a functor here is all that a back end needs.
struct RowJob {
  std::int64_t rows;
  int channels;
  /// Roughly, the values that a functor reads for one channel.
  std::int64_t cost;
  InEveryFloat<SumTaps, ActivateTaps, MaxTaps, CollectWins, FillColumns, MultiplyPairs, AddSplits,
               PoolParts, SpreadBatches, MoveDense, FlagOccupied, PrepareNorm, ApplyNorm,
               ApplyNormGradient, TabulateTurns, TurnPairs>
      functor;
};

template <class Functor>
void for_each_row(const Stream& stream, std::int64_t rows, std::int64_t channels, std::int64_t cost,
                  const Functor& functor) {
  if (rows == 0 || channels == 0) return;
  submit(stream, RowJob{rows, static_cast<int>(channels), cost, functor});
}

/// Makes two sums over all rows for each channel, in an order that the shape fixes. For a span's
/// channel c, each row does `add(load(row, span), constants(span), c, first, second)`. Then
/// `finish(channel, first, second)` gets the totals.
struct RowSumJob {
  static constexpr int most_parts = 128;
  std::int64_t rows;
  int channels;
  /// Scratch of [most_parts, channels, 2] sums.
  void* parts;
  /// Zero, and to be left so.
  std::uint32_t* counter;
  InEveryFloat<MeasureNorm, SumNormGradients> functor;
};

}  // namespace pumice::detail
