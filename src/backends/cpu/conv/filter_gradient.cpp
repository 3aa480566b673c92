// The filter gradient on Highway. A task is a split. For each chunk of pairs it adds the outer
// products of their rows to the split's sums, a register block at a time. Rows are read in place
// where they can be, while the next chunk's are fetched.

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include <pumice/tensor.hpp>

#include "backends/cpu/conv/amx.hpp"
#include "core/elements.hpp"
#include "core/jobs/filter_gradient.hpp"
#include "core/threads.hpp"
#include "kernels/families.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/filter_gradient.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/conv/contraction-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

constexpr int chunk_pairs = 128;
constexpr int wide_channels = 128;

template <class T>
class SplitSums {
 public:
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr int lanes = hn::MaxLanes(Tag());
  static constexpr int panel = panel_vectors * lanes;

  static std::int64_t scratch_size(const FilterGradientJob& job) {
    const int mixed = job.problem.has_chains ? round_up(job.problem.in_channels, panel) : 0;
    return std::int64_t{chunk_pairs} * (panel + mixed);
  }

  SplitSums(const FilterGradientJob& job, T* scratch)
      : job_(job),
        in_(job.problem.in_channels),
        out_(job.problem.out_channels),
        panel_copy_{scratch, panel},
        mixed_{panel_copy_[chunk_pairs], in_} {
    const unsigned passes = ceil_div(in_, most_rows) * ceil_div(out_, panel);
    row_bits_ = std::clamp(static_cast<int>(std::bit_width(passes)) - 2, 0, 7);
  }

  void run(int index) {
    const PairSplit split = job_.pairs.split(index);
    if (split.step == 0) return;
    sums_ = {static_cast<T*>(job_.sums) + std::int64_t{index} * in_ * out_, out_};
    std::fill_n(sums_.values, std::int64_t{in_} * out_, T{0});
    list_rows(split.begin, split.end, *next_);
    for (std::int64_t first = split.begin; first < split.end; first += split.step) {
      std::swap(current_, next_);
      pairs_ = static_cast<int>(std::min<std::int64_t>(chunk_pairs, split.end - first));
      list_rows(first + split.step < split.end ? first + split.step : first, split.end, *next_);
      prefetch_pairs(first + 2 * std::int64_t{split.step}, split.end);
      if (job_.chains.links != nullptr) mix_chains(first);
      pass_ = 0;
      for (int column = 0; column < out_; column += panel) {
        choose_panel(column);
        for (int channel = 0; channel < in_;) {
          const int left = in_ - channel;
          const int rows = left <= most_rows ? left : std::min(most_rows, (left + 1) / 2);
          multiply_group<most_rows>(rows, channel, column);
          channel += rows;
        }
      }
    }
  }

 private:
  struct Rows {
    std::array<const T*, chunk_pairs> inputs;
    std::array<const T*, chunk_pairs> gradients;
  };

  RowArray<const T> features() const {
    return {static_cast<const T*>(job_.features), job_.feature_stride};
  }

  /// A short chunk repeats its last pair. A chain stands for its first row.
  void list_rows(std::int64_t first, std::int64_t end, Rows& rows) const {
    const PairSplits pairs = job_.pairs;
    const RowArray<const T> inputs = features();
    const RowArray<const T> gradient{static_cast<const T*>(job_.gradient), job_.gradient_stride};
    const auto* links = job_.chains.links;
    for (int k = 0; k < chunk_pairs && first < end; ++k) {
      const Pair pair = pairs.pair(std::min(first + k, end - 1));
      rows.inputs[k] = inputs[links != nullptr ? links[pair.entry].source : pair.entry];
      rows.gradients[k] = gradient[pair.output];
    }
  }

  void prefetch_pairs(std::int64_t first, std::int64_t end) const {
    if (job_.pairs.pairs == nullptr) return;
    for (std::int64_t p = first; p < std::min(first + chunk_pairs, end);
         p += cache_line / sizeof(Pair)) {
      __builtin_prefetch(job_.pairs.pairs + p);
    }
  }

  void mix_chains(std::int64_t first) {
    for (int k = 0; k < pairs_; ++k) {
      mix_chain(job_.chains, job_.pairs.pair(first + k).entry, features(), in_, mixed_[k]);
      current_->inputs[k] = mixed_[k];
    }
  }

  /// Copies a panel that is not whole, or whose rows would crowd into a few sets of the cache.
  void choose_panel(int column) {
    const int width = out_ - column;
    const bool copies = width < panel || std::min(in_, out_) >= wide_channels;
    const Rows& rows = *current_;
    const RowArray<T> copy = panel_copy_;
    for (int k = 0, pairs = pairs_; k < pairs; ++k) {
      const T* row = rows.gradients[k] + column;
      panel_rows_[k] = copies ? copy[k] : row;
      if (!copies) continue;
      hn::Store(load_some(row, width), Tag(), copy[k]);
      hn::Store(load_some(row + lanes, width - lanes), Tag(), copy[k] + lanes);
    }
  }

  /// The rows that the next pass over the chunk prefetches, and the bytes that it moves along one
  /// in each of 2 ^ `row_bits_` steps. The passes share the next chunk's inputs, then its
  /// gradients.
  std::pair<const T* const*, std::int64_t> next_prefetches() {
    const int first = std::min(pass_++, (2 << row_bits_) - 1) * (chunk_pairs >> row_bits_);
    const bool takes_inputs = first < chunk_pairs;
    return {takes_inputs ? &next_->inputs[first] : &next_->gradients[first - chunk_pairs],
            ceil_div((takes_inputs ? in_ : out_) * std::int64_t{sizeof(T)}, 1 << row_bits_)};
  }

  HWY_INLINE static Vector load_some(const T* values, int count) {
    return count >= lanes ? hn::LoadU(Tag(), values) : hn::LoadN(Tag(), values, std::max(count, 0));
  }

  HWY_INLINE static void add_some(Vector addend, T* values, int count) {
    const Vector sum = hn::Add(load_some(values, count), addend);
    if (count >= lanes) return hn::StoreU(sum, Tag(), values);
    hn::StoreN(sum, Tag(), values, std::max(count, 0));
  }

  template <int Count>
  HWY_INLINE void multiply_group(int rows, int channel, int column) {
    if constexpr (Count > 1) {
      if (rows < Count) return multiply_group<Count - 1>(rows, channel, column);
    }
    multiply_rows<Count>(channel, column);
  }

  template <int Count>
  HWY_NOINLINE void multiply_rows(std::int64_t channel, std::int64_t column) {
    const Tag tag;
    const Rows& rows = *current_;
    const auto [upcoming, step] = next_prefetches();
    const int row_bits = row_bits_;
    const std::int64_t mask = (1 << row_bits) - 1;
    Vector left[Count];
    Vector right[Count];
#pragma GCC unroll 16
    for (int r = 0; r < Count; ++r) left[r] = right[r] = hn::Zero(tag);
#pragma GCC unroll 2
    for (std::int64_t k = 0, pairs = pairs_; k < pairs; ++k) {
      __builtin_prefetch(reinterpret_cast<const char*>(upcoming[k >> row_bits]) + (k & mask) * step,
                         0, 2);
      // Hides the sum, or GCC would keep `channel + r` in a register for each r, and run out.
      const T* inputs = std::launder(rows.inputs[k] + channel);
      const Vector left_gradient = hn::LoadU(tag, panel_rows_[k]);
      const Vector right_gradient = hn::LoadU(tag, panel_rows_[k] + lanes);
#pragma GCC unroll 16
      for (int r = 0; r < Count; ++r) {
        const Vector input = hn::Set(tag, inputs[r]);
        left[r] = hn::MulAdd(input, left_gradient, left[r]);
        right[r] = hn::MulAdd(input, right_gradient, right[r]);
      }
    }
    const RowArray<T> sums{sums_[channel] + column, sums_.stride};
    const auto width = static_cast<int>(out_ - column);
#pragma GCC unroll 16
    for (int r = 0; r < Count; ++r) {
      add_some(left[r], sums[r], width);
      add_some(right[r], sums[r] + lanes, width - lanes);
    }
  }

  const FilterGradientJob& job_;
  int in_;
  int out_;
  RowArray<T> panel_copy_;
  RowArray<T> mixed_;
  RowArray<T> sums_{};
  Rows rows_[2];
  Rows* current_ = &rows_[0];
  Rows* next_ = &rows_[1];
  std::array<const T*, chunk_pairs> panel_rows_;
  int pairs_ = 0;
  int pass_ = 0;
  int row_bits_;
};

template <class T>
void sum_splits_as(const FilterGradientJob& job) {
  const int slots = std::min(num_threads(), job.pairs.count);
  const Tensor scratch = empty({slots, SplitSums<T>::scratch_size(job)}, dtype_of<T>());
  for_each_task(job.pairs.count, slots, [&](std::int64_t split, int slot) HWY_ATTR {
    SplitSums<T>(job, scratch.data<T>() + slot * scratch.strides()[0]).run(static_cast<int>(split));
  });
}

void sum_splits(const FilterGradientJob& job) {
  visit_one_of<float, double>(job.problem.dtype, [&]<class T>() { sum_splits_as<T>(job); });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(sum_splits);

std::vector<ConvVariant> list_filter_gradient_variants(int /*device*/, const ConvProblem& problem) {
  std::vector<ConvVariant> variants;
  // By the shape and not the thread count, which must not change the order of the sums.
  const std::int64_t extra = problem.rows * std::min(problem.taps, 4) / 2048;
  const int splits = problem.taps + static_cast<int>(std::min<std::int64_t>(extra, 256));
  if (problem.dtype == DType::bfloat16 && has_amx()) {
    const int fewer = problem.taps + (splits - problem.taps) / 2;
    return {{.name = "AMX", .id = 0, .filter = {1, 1}, .splits = fewer, .chunk = amx_chunk_pairs}};
  }
  if (problem.dtype != DType::float32 && problem.dtype != DType::float64) return variants;
  for (const HighwayTarget& target : highway_targets()) {
    variants.push_back({.name = target.name,
                        .id = target.index,
                        .filter = {1, 1},
                        .splits = splits,
                        .chunk = HWY_NAMESPACE::chunk_pairs});
  }
  return variants;
}

void run(const Stream& /*stream*/, const FilterGradientJob& job) {
  if (job.problem.dtype == DType::bfloat16) return run_on_amx(job);
  HWY_DISPATCH_TABLE(sum_splits)[job.variant.id](job);
}

}  // namespace pumice::detail::cpu_target
#endif
