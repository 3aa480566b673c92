// A block of a convolution's output rows, whichever kernel multiplies. Highway includes it once for
// each target.

#if defined(PUMICE_CONV_BLOCK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PUMICE_CONV_BLOCK_INL
#undef PUMICE_CONV_BLOCK_INL
#else
#define PUMICE_CONV_BLOCK_INL
#endif

#include <algorithm>
#include <array>

#include <hwy/highway.h>

#include "backends/cpu/conv/activations-inl.hpp"
#include "backends/cpu/conv/contraction-inl.hpp"
#include "core/jobs/conv.hpp"
#include "core/threads.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

inline constexpr int most_block_rows = 1024;
inline constexpr std::int64_t tasks_per_thread = 8;

/// Long blocks reuse each tap's weights; short ones fit the cache, and share out among threads.
inline std::int64_t rows_of_block(std::int64_t rows, std::int64_t row_bytes, std::int64_t least) {
  constexpr std::int64_t sums_bytes = 192 << 10;
  const std::int64_t by_cache = std::max<std::int64_t>(sums_bytes / row_bytes, 384);
  const std::int64_t by_threads = std::max(ceil_div(rows, tasks_per_thread * num_threads()), least);
  return std::min({by_cache, by_threads, rows, std::int64_t{most_block_rows}});
}

/// The rows of a block that have one tap, with their entries in the table.
struct TapPairs {
  void list(const ConvJob& job, int tap, std::int64_t first_row, int rows) {
    const std::int32_t* inputs =
        job.table != nullptr ? job.table + tap * job.problem.rows + first_row : nullptr;
    const hn::ScalableTag<std::int32_t> tag;
    constexpr int step = hn::MaxLanes(tag);
    int pairs = 0;
    for (int row = 0; row < rows; row += step) {
      const int some = std::min(step, rows - row);
      if (inputs != nullptr) __builtin_prefetch(inputs + job.problem.rows + row, 0, 2);
      const auto entries = inputs == nullptr ? hn::Iota(tag, first_row + row)
                           : some == step    ? hn::LoadU(tag, inputs + row)
                                             : hn::LoadN(tag, inputs + row, some);
      const auto present = hn::AndNot(hn::IsNegative(entries), hn::FirstN(tag, some));
      // Not CompressStore, whose instruction takes over a hundred cycles on Zen 4.
      hn::StoreU(hn::Compress(entries, present), tag, sources.data() + pairs);
      hn::StoreU(hn::Compress(hn::Iota(tag, row), present), tag, targets.data() + pairs);
      pairs += hn::CountTrue(tag, present);
    }
    count = pairs;
  }

  int count = 0;
  // With room for a whole vector after the last pair.
  std::array<std::int32_t, most_block_rows + HWY_MAX_BYTES> sources;
  std::array<std::int32_t, most_block_rows + HWY_MAX_BYTES> targets;
};

/// Applies the epilogue to a row's aligned sums. `residual` is that row's, or null. `out` may be
/// `sums` or `residual`.
template <class T>
HWY_INLINE void finish_row(const ConvJob& job, const T* sums, const T* residual, T* out) {
  const hn::ScalableTag<T> tag;
  constexpr int lanes = hn::MaxLanes(tag);
  const Epilogue& epilogue = job.epilogue;
  const auto* scale = static_cast<const T*>(epilogue.scale);
  const auto* bias = static_cast<const T*>(epilogue.bias);
  const bool relu = epilogue.has_relu();
  const int channels = job.problem.out_channels;

  const auto finish = [&](int column, int count) HWY_ATTR {
    const auto load = [&](const T* values) HWY_ATTR {
      return count == lanes ? hn::LoadU(tag, values + column)
                            : hn::LoadN(tag, values + column, count);
    };
    auto value = hn::Load(tag, sums + column);
    if (scale != nullptr) value = hn::Mul(value, load(scale));
    if (bias != nullptr) value = hn::Add(value, load(bias));
    if (residual != nullptr) value = hn::Add(value, load(residual));
    // Not Max, which would drop a NaN.
    return relu ? hn::IfThenZeroElse(hn::Lt(value, hn::Zero(tag)), value) : value;
  };
  int column = 0;
  for (; column + lanes <= channels; column += lanes) {
    hn::StoreU(finish(column, lanes), tag, out + column);
  }
  if (const int rest = channels - column; rest > 0) {
    hn::StoreN(finish(column, rest), tag, out + column, rest);
  }
  if (epilogue.has_rare_activation()) activate_row(epilogue.activation, out, channels);
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
