// The filter gradient on Highway. A task is a share. It packs the two rows of each pair of a chunk,
// and adds their outer products to the share's sums a register block at a time.

#include <algorithm>
#include <array>

#include <pumice/tensor.hpp>

#include "core/jobs/filter_gradient.hpp"
#include "core/threads.hpp"
#include "kernels/families.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter_gradient.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/contraction-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

template <class T>
class ShareSums {
 public:
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr int lanes = hn::MaxLanes(Tag());
  static constexpr int panel = panel_vectors * lanes;
  static constexpr int line = cache_line / sizeof(T);
  static constexpr int most_upcoming = 4096;

  /// An odd number of cache lines, so that a column falls in every set of the cache.
  static std::int64_t input_pitch(const FilterGradientJob& job) {
    return (ceil_div(job.problem.in_channels, line) | 1) * line;
  }
  static std::int64_t panel_pitch(const FilterGradientJob& job) {
    return job.pairs.chunk * panel + line;
  }
  static std::int64_t scratch_size(const FilterGradientJob& job) {
    return job.pairs.chunk * input_pitch(job) +
           ceil_div(job.problem.out_channels, panel) * panel_pitch(job);
  }

  ShareSums(const FilterGradientJob& job, T* scratch)
      : job_(job),
        in_(job.problem.in_channels),
        out_(job.problem.out_channels),
        features_{static_cast<const T*>(job.features), job.feature_stride},
        gradient_{static_cast<const T*>(job.gradient), job.gradient_stride},
        inputs_{scratch, input_pitch(job)},
        panels_{inputs_[job.pairs.chunk], panel_pitch(job)} {}

  void run(int index) {
    const PairShare share = job_.pairs.share(index);
    if (share.step == 0) return;
    sums_ = {static_cast<T*>(job_.sums) + std::int64_t{index} * in_ * out_, out_};
    std::fill_n(sums_.values, std::int64_t{in_} * out_, T{0});
    for (std::int64_t first = share.begin; first < share.end; first += share.step) {
      pairs_ = static_cast<int>(std::min<std::int64_t>(job_.pairs.chunk, share.end - first));
      pack(first);
      list_upcoming(first + share.step, share.end);
      for (int channel = 0; channel < in_;) {
        const int left = in_ - channel;
        const int rows = left <= most_rows ? left : std::min(most_rows, (left + 1) / 2);
        multiply_group<most_rows>(rows, channel);
        channel += rows;
      }
    }
  }

 private:
  void pack(std::int64_t first) const {
    const Tag tag;
    const RowArray<const T> features = features_;
    const RowArray<const T> gradient = gradient_;
    const bool has_chains = job_.chains.links != nullptr;
    for (int k = 0; k < pairs_; ++k) {
      const Pair pair = job_.pairs.pair(first + k);
      if (has_chains) mix_chain(job_.chains, pair.entry, features, in_, inputs_[k]);
      for (int c = 0; !has_chains && c < in_; c += lanes) {
        hn::Store(load_some(features[pair.entry] + c, in_ - c), tag, inputs_[k] + c);
      }
      for (int c = 0; c < out_; c += panel) {
        const T* row = gradient[pair.output] + c;
        T* packed = panels_[c / panel] + k * panel;
        hn::Store(load_some(row, out_ - c), tag, packed);
        hn::Store(load_some(row + lanes, out_ - c - lanes), tag, packed + lanes);
      }
    }
  }

  void list_upcoming(std::int64_t first, std::int64_t end) {
    int count = 0;
    const auto list = [&](const T* row, int length) {
      for (int c = 0; c < length && count < most_upcoming; c += line) upcoming_[count++] = row + c;
    };
    for (std::int64_t p = first; p < std::min(first + job_.pairs.chunk, end); ++p) {
      const Pair pair = job_.pairs.pair(p);
      if (job_.chains.links == nullptr) list(features_[pair.entry], in_);
      list(gradient_[pair.output], out_);
    }
    upcoming_count_ = count;
    fetched_ = 0;
  }

  HWY_INLINE static Vector load_some(const T* values, int count) {
    return count >= lanes ? hn::LoadU(Tag(), values) : hn::LoadN(Tag(), values, std::max(count, 0));
  }

  HWY_INLINE static void add_some(Vector addend, T* values, int count) {
    const Vector sum = hn::Add(load_some(values, count), addend);
    if (count >= lanes) return hn::StoreU(sum, Tag(), values);
    hn::StoreN(sum, Tag(), values, std::max(count, 0));
  }

  template <int Rows>
  HWY_INLINE void multiply_group(int rows, int channel) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return multiply_group<Rows - 1>(rows, channel);
    }
    multiply_rows<Rows>(channel);
  }

  template <int Rows>
  HWY_NOINLINE void multiply_rows(int channel) {
    const Tag tag;
    int fetched = fetched_;
    for (int column = 0; column < out_; column += panel) {
      const T* inputs = inputs_.values + channel;
      const T* gradient = panels_[column / panel];
      Vector left[Rows];
      Vector right[Rows];
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) left[r] = right[r] = hn::Zero(tag);
#pragma GCC unroll 2
      for (int k = 0; k < pairs_; ++k, inputs += inputs_.stride, gradient += panel) {
        if (fetched < upcoming_count_) __builtin_prefetch(upcoming_[fetched++], 0, 2);
        const Vector left_gradient = hn::Load(tag, gradient);
        const Vector right_gradient = hn::Load(tag, gradient + lanes);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) {
          const Vector input = hn::Set(tag, inputs[r]);
          left[r] = hn::MulAdd(input, left_gradient, left[r]);
          right[r] = hn::MulAdd(input, right_gradient, right[r]);
        }
      }
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) {
        add_some(left[r], sums_[channel + r] + column, out_ - column);
        add_some(right[r], sums_[channel + r] + column + lanes, out_ - column - lanes);
      }
    }
    fetched_ = fetched;
  }

  const FilterGradientJob& job_;
  int in_;
  int out_;
  RowArray<const T> features_;
  RowArray<const T> gradient_;
  RowArray<T> inputs_;  ///< A row for each pair.
  RowArray<T> panels_;  ///< Each holds a panel of every pair's gradient.
  RowArray<T> sums_{};
  int pairs_ = 0;
  /// Cache lines of the next chunk, fetched one by one during the products of this one.
  std::array<const T*, most_upcoming> upcoming_;
  int upcoming_count_ = 0;
  int fetched_ = 0;
};

template <class T>
void sum_shares_as(const FilterGradientJob& job) {
  const int slots = std::min(num_threads(), job.pairs.count);
  const Tensor scratch = empty({slots, ShareSums<T>::scratch_size(job)}, dtype_of<T>());
  for_each_task(job.pairs.count, slots, [&](std::int64_t share, int slot) HWY_ATTR {
    ShareSums<T>(job, scratch.data<T>() + slot * scratch.strides()[0]).run(static_cast<int>(share));
  });
}

void sum_shares(const FilterGradientJob& job) {
  if (job.problem.dtype == DType::float32) {
    sum_shares_as<float>(job);
  } else {
    sum_shares_as<double>(job);
  }
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(sum_shares);

std::vector<ConvVariant> list_filter_gradient_variants(int /*device*/, const ConvProblem& problem) {
  std::vector<ConvVariant> variants;
  if (problem.dtype != DType::float32 && problem.dtype != DType::float64) return variants;
  // By the shape and not the thread count, which must not change the order of the sums.
  const std::int64_t extra = problem.rows * std::min(problem.taps, 4) / 2048;
  const int shares = problem.taps + static_cast<int>(std::min<std::int64_t>(extra, 256));
  for (const HighwayTarget& target : highway_targets()) {
    variants.push_back({.name = target.name,
                        .id = target.index,
                        .filter = {1, 1},
                        .shares = shares,
                        .chunk = 128});
  }
  return variants;
}

void run(const Stream& /*stream*/, const FilterGradientJob& job) {
  HWY_DISPATCH_TABLE(sum_shares)[job.variant.id](job);
}

}  // namespace pumice::detail::cpu_target
#endif
