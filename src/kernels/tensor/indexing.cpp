#include "core/jobs/indexing.hpp"

#include <algorithm>

#include <pumice/kernel/atomic.hpp>
#include <pumice/kernel/launch_walk.hpp>

#include "core/elements.hpp"
#include "core/integer_math.hpp"
#include "kernels/launch.hpp"

namespace pumice::detail::PUMICE_TARGET {
namespace {

struct WriteSequence : Sequence {
  PUMICE_HD void operator()(std::int64_t i) const {
    target[i] = start + static_cast<std::uint64_t>(i) * step;
  }
};

void run_step(const Stream& stream, const Sequence& step) {
  launch(stream, step.count, WriteSequence{step});
}

struct CheckIndex : IndicesToOffsets {
  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int64_t index = indices[i];
    if (index < lowest || index >= size) {
      kernel::atomic_or(refused, 1);
    } else {
      offsets[i] = (index < 0 ? index + size : index) * stride;
    }
  }
};

void run_step(const Stream& stream, const IndicesToOffsets& step) {
  launch(stream, step.count, CheckIndex{step});
}

struct LocatePosition {
  Locator<1> locator;
  const std::int64_t* positions;
  std::int64_t* offsets;

  PUMICE_HD void operator()(std::int64_t i) const { offsets[i] = locator.offset(0, positions[i]); }
};

void run_step(const Stream& stream, const PositionsToOffsets& step) {
  Walk<1> walk{};
  for (int axis = step.shape.size() - 1; axis >= 0; --axis, ++walk.ndim) {
    walk.shape[walk.ndim] = step.shape[axis];
    walk.strides[0][walk.ndim] = step.strides[axis];
  }
  launch(stream, step.count, LocatePosition{Locator(walk), step.positions, step.offsets});
}

template <class... Elements, class Functor>
void launch_walk([[maybe_unused]] const Stream& stream, const Walk<sizeof...(Elements)>& walk,
                 const Functor& functor, [[maybe_unused]] bool in_order = false) {
  if constexpr (runs_on_host) {
    walk_on_cpu<Elements...>(walk, functor, in_order ? walk.count : operations_per_range);
  } else {
    launch(stream, walk.count, VisitElement<Functor, Elements...>{Locator(walk), functor});
  }
}

struct GatherWord {
  template <class W>
  PUMICE_HD void operator()(W& target, const W& source, std::int64_t offset) const {
    target = (&source)[offset];
  }
};

/// A dense row that has one offset may be copied whole. Returns whether that was done.
bool gather_whole_rows(const Stream& stream, Walk<3> walk, int bytes) {
  const std::int64_t columns = walk.shape[0];
  if (walk.ndim == 1 || walk.strides[0][0] != bytes || walk.strides[1][0] != bytes ||
      walk.strides[2][0] != 0) {
    return false;
  }
  walk.count /= columns;
  std::shift_left(walk.shape, walk.shape + walk.ndim, 1);
  for (auto& strides : walk.strides) std::shift_left(strides, strides + walk.ndim, 1);
  --walk.ndim;
  return try_gather_rows(stream, walk, columns, bytes);
}

void run_step(const Stream& stream, const Gather& step) {
  const auto walk = make_walk<3>({&step.target, &step.source, &step.offsets});
  if (gather_whole_rows(stream, walk, itemsize(step.target.dtype()))) return;
  visit_word(itemsize(step.target.dtype()), [&]<class W>() {
    launch_walk<W, const W, const std::int64_t>(stream, walk, GatherWord{});
  });
}

struct ScatterWord {
  template <class W>
  PUMICE_HD void operator()(W& target, const W& source, std::int64_t offset) const {
    if (offset != skipped_offset) (&target)[offset] = source;
  }
};

void run_step(const Stream& stream, const Scatter& step) {
  const auto walk = make_walk<3>({&step.target, &step.source, &step.offsets}, WalkOrder::row_major);
  visit_word(itemsize(step.target.dtype()), [&]<class W>() {
    launch_walk<W, const W, const std::int64_t>(stream, walk, ScatterWord{}, step.in_order);
  });
}

struct SkipIfRepeated : SkipRepeats {
  PUMICE_HD void operator()(std::int64_t i) const {
    if (sorted_keys[i] == sorted_keys[i + 1]) offsets[order[i]] = skipped_offset;
  }
};

void run_step(const Stream& stream, const SkipRepeats& step) {
  launch(stream, step.count - 1, SkipIfRepeated{step});
}

struct ListChunk : ListMask {
  PUMICE_HD void operator()(std::int64_t chunk) const {
    std::int64_t at = chunk * chunk_size;
    if (positions == nullptr) {
      const std::int64_t end = lesser(count, at + chunk_size);
      int set = 0;
      for (; at < end; ++at) set += mask[at] != 0 ? 1 : 0;
      totals[chunk] = set;
      return;
    }
    // Writing every candidate, to be overwritten if it is not set, leaves no branch to mispredict.
    const std::int64_t last = totals[chunk];
    for (std::int64_t next = chunk > 0 ? totals[chunk - 1] : 0; next < last && at < count; ++at) {
      positions[next] = at;
      next += mask[at] != 0 ? 1 : 0;
    }
  }
};

void run_step(const Stream& stream, const ListMask& step) {
  launch(stream, ceil_div(step.count, step.chunk_size), ListChunk{step}, step.chunk_size);
}

/// Turns an element's bits into an unsigned key of the same order, with all NaNs last and equal.
template <class W>
class SortKeyOf {
 public:
  SortKeyOf(DType dtype, bool descending) {
    if (is_floating(dtype)) {
      infinity_ = static_cast<W>(infinity_bits(dtype));
      flipped_ = descending ? sign : 0;
    } else {
      const W bias = is_integer(dtype) && !is_unsigned(dtype) ? sign : 0;
      flipped_ = descending ? static_cast<W>(~bias) : bias;
    }
  }

  PUMICE_HD W operator()(W element) const {
    const auto bits = static_cast<W>(element ^ flipped_);
    if (infinity_ == 0) return bits;
    const auto magnitude = static_cast<W>(bits & (sign - 1));
    // `sign` plus or minus the magnitude. A branch on the sign would be mispredicted.
    const auto negative = static_cast<W>(0 - (bits >> (8 * sizeof(W) - 1)));
    const auto key = static_cast<W>(sign + (magnitude ^ negative) - negative);
    return magnitude > infinity_ ? static_cast<W>(-1) : key;
  }

 private:
  static constexpr W sign = W{1} << (8 * sizeof(W) - 1);

  static std::uint64_t infinity_bits(DType dtype) {
    return visit_float(dtype, [&]<class T>() -> std::uint64_t {
      return to_bits(static_cast<T>(std::numeric_limits<float>::infinity()));
    });
  }

  W flipped_ = 0;
  W infinity_ = 0;  ///< 0 for integers.
};

template <class W>
struct WriteSortKey {
  using Key = Word<(sizeof(W) < 4 ? 4 : sizeof(W))>;

  const W* elements;
  Key* keys;
  SortKeyOf<W> key_of;

  PUMICE_HD void operator()(std::int64_t i) const { keys[i] = key_of(elements[i]); }
};

void run_step(const Stream& stream, const MakeSortKeys& step) {
  visit_word(itemsize(step.dtype), [&]<class W>() {
    using Kernel = WriteSortKey<W>;
    launch(stream, step.count,
           Kernel{static_cast<const W*>(step.elements),
                  static_cast<typename Kernel::Key*>(step.keys),
                  {step.dtype, step.descending}});
  });
}

// A CPU core takes several searches in step, so that their reads overlap.
constexpr int searches_per_item = runs_on_host ? 16 : 1;

template <class W>
struct SearchValues : SearchSorted {
  SortKeyOf<W> key_of;

  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t first = item * searches_per_item;
    const auto own = static_cast<int>(lesser<std::int64_t>(searches_per_item, count - first));
    W keys[searches_per_item];
    std::int64_t lows[searches_per_item];
    for (int i = 0; i < own; ++i) {
      keys[i] = key_of(static_cast<const W*>(values)[first + i]);
      lows[i] = 0;
    }
    // Each answer is at most `rest` past its low end.
    for (std::int64_t rest = length; rest > 0; rest /= 2) {
      const std::int64_t step = rest - rest / 2;
      for (int i = 0; i < own; ++i) {
        const W key = key_of(static_cast<const W*>(sorted)[(lows[i] + step - 1) * stride]);
        lows[i] += step * ((key < keys[i]) | (after_equals & (key == keys[i])));
      }
    }
    for (int i = 0; i < own; ++i) positions[first + i] = lows[i];
  }
};

void run_step(const Stream& stream, const SearchSorted& step) {
  constexpr std::int64_t cost = std::int64_t{64} * searches_per_item;
  visit_word(itemsize(step.dtype), [&]<class W>() {
    launch(stream, ceil_div(step.count, searches_per_item),
           SearchValues<W>{step, {step.dtype, false}}, cost);
  });
}

// An item searches for the run of its first position, and walks on from there.
constexpr int positions_per_item = runs_on_host ? 1024 : 1;

struct ExpandChunk : ExpandRuns {
  PUMICE_HD void operator()(std::int64_t item) const {
    const std::int64_t first = item * positions_per_item;
    std::int64_t run = 0;
    for (std::int64_t rest = runs - 1; rest > 0; rest /= 2) {
      const std::int64_t step = rest - rest / 2;
      if (ends[run + step - 1] <= first) run += step;
    }
    for (std::int64_t at = first; at < lesser(first + positions_per_item, count); ++at) {
      while (ends[run] <= at) ++run;
      owners[at] = run;
    }
  }
};

void run_step(const Stream& stream, const ExpandRuns& step) {
  launch(stream, ceil_div(step.count, positions_per_item), ExpandChunk{step}, positions_per_item);
}

template <class Key>
struct RankInRow {
  const Key* keys;
  std::int32_t* order;
  Divisor length;

  PUMICE_HD void operator()(std::int64_t i) const {
    const std::int64_t start = length.quotient(i) * length.value();
    const Key own = keys[i];
    int rank = 0;
    for (std::int64_t other = start; other < start + length.value(); ++other) {
      rank += (keys[other] < own) | ((keys[other] == own) & (other < i));
    }
    order[start + rank] = static_cast<std::int32_t>(i);
  }
};

template <class Key>
void order_rows(const Stream& stream, const OrderShortRows& step) {
  launch(stream, step.rows * step.length,
         RankInRow<Key>{static_cast<const Key*>(step.keys), step.order, Divisor(step.length)},
         step.length);
}

void run_step(const Stream& stream, const OrderShortRows& step) {
  if (step.key_bytes == 4) return order_rows<std::uint32_t>(stream, step);
  order_rows<std::uint64_t>(stream, step);
}

}  // namespace

void run(const Stream& stream, const IndexingJob& job) {
  std::visit([&](const auto& step) { run_step(stream, step); }, job.step);
}

}  // namespace pumice::detail::PUMICE_TARGET
