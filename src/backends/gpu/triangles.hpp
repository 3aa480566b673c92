#pragma once

#include "backends/gpu/pack.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/copy.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// The targets are whole allocations, so their packs are aligned.
template <class W>
struct SplitTrianglePacks {
  static constexpr int lanes = pack_lanes(sizeof(W));
  using Words = Pack<W, lanes>;

  TriangleJob job;
  std::int64_t count;
  Divisor columns;
  Divisor rows;
  bool source_is_aligned;

  PUMICE_HD PUMICE_IN_KERNEL void operator()(std::int64_t pack) const {
    const std::int64_t first = pack * lanes;
    int side[lanes];
    std::int64_t rest = first;
    std::int64_t column = columns.peel(rest);
    std::int64_t row = rows.peel(rest);
    bool reads = false;
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) {
      const std::int64_t above = column - row - job.diagonal;
      side[i] = above > 0 ? 1 : above < 0 ? -1 : 0;
      reads = reads || (side[i] >= 0 ? job.upper : job.lower) != nullptr;
      if (++column < job.columns) continue;
      column = 0;
      if (++row == job.rows) row = 0;
    }

    const Words source = reads ? load(first) : Words{};
    Words upper;
    Words lower;
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) {
      const W value = source.lane[i];
      upper.lane[i] = side[i] >= 0 ? value : W{0};
      lower.lane[i] = side[i] < 0 ? value : side[i] == 0 ? static_cast<W>(job.diagonal_bits) : W{0};
    }
    if (job.upper != nullptr) store(static_cast<W*>(job.upper), first, upper);
    if (job.lower != nullptr) store(static_cast<W*>(job.lower), first, lower);
  }

  PUMICE_HD PUMICE_IN_KERNEL Words load(std::int64_t first) const {
    const W* source = static_cast<const W*>(job.source) + first;
    if (source_is_aligned && first + lanes <= count) return *reinterpret_cast<const Words*>(source);
    Words words;
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) words.lane[i] = first + i < count ? source[i] : W{0};
    return words;
  }

  PUMICE_HD PUMICE_IN_KERNEL void store(W* target, std::int64_t first, const Words& words) const {
    if (first + lanes <= count) {
      *reinterpret_cast<Words*>(target + first) = words;
      return;
    }
    PUMICE_UNROLL
    for (int i = 0; i < lanes; ++i) {
      if (first + i < count) target[first + i] = words.lane[i];
    }
  }
};

inline void split_triangles_in_packs(const Stream& stream, const TriangleJob& job) {
  visit_word(job.element_bytes, [&]<class W>() {
    using Kernel = SplitTrianglePacks<W>;
    const std::int64_t count = job.matrices * job.rows * job.columns;
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(job.source) % sizeof(typename Kernel::Words) == 0;
    launch(stream, ceil_div(count, Kernel::lanes),
           Kernel{job, count, Divisor(job.columns), Divisor(job.rows), aligned});
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
