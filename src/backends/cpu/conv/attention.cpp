// Patch attention on Highway. A task takes one head of one patch, and gathers its rows once. Lanes
// run over the own rows, so no head size needs padding, and a row's softmax stays in one lane.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <pumice/tensor.hpp>

#include "core/threads.hpp"
#include "kernels/attention/job.hpp"
#include "kernels/families.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/conv/activations-inl.hpp"
#include "backends/cpu/conv/contraction-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

constexpr FloatTag tag;
constexpr int lanes = hn::MaxLanes(tag);
constexpr int block_rows = panel_vectors * lanes;
/// The other rows whose scores are held at once, in the first cache.
constexpr int chunk_rows = 120;

/// A value for each of a block's own rows.
struct alignas(cache_line) Line {
  float at[block_rows];
};

/// `out[r] = sum over k of left[r * row_step + k * depth_step] * right[k]`, or that plus `out[r]`.
struct LineProduct {
  const float* left;
  std::int64_t row_step;
  std::int64_t depth_step;
  const Line* right;
  int depth;
  Line* out;
  bool adds;

  void run(int rows) const {
    // Even groups, since a group of one or two rows waits on its own sums.
    for (int row = 0, groups = ceil_div(rows, most_rows); groups > 0; --groups) {
      const int count = ceil_div(rows - row, groups);
      run_group<most_rows>(row, count);
      row += count;
    }
  }

 private:
  template <int Rows>
  HWY_INLINE void run_group(int first, int count) const {
    if constexpr (Rows > 1) {
      if (count < Rows) return run_group<Rows - 1>(first, count);
    }
    Floats low[Rows];
    Floats high[Rows];
#pragma GCC unroll 16
    for (int r = 0; r < Rows; ++r) {
      low[r] = adds ? hn::Load(tag, out[first + r].at) : hn::Zero(tag);
      high[r] = adds ? hn::Load(tag, out[first + r].at + lanes) : hn::Zero(tag);
    }
    const float* factors = left + first * row_step;
    for (const Line* line = right; line < right + depth; ++line, factors += depth_step) {
      const Floats low_right = hn::Load(tag, line->at);
      const Floats high_right = hn::Load(tag, line->at + lanes);
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) {
        const Floats factor = hn::Set(tag, factors[r * row_step]);
        low[r] = hn::MulAdd(factor, low_right, low[r]);
        high[r] = hn::MulAdd(factor, high_right, high[r]);
      }
    }
#pragma GCC unroll 16
    for (int r = 0; r < Rows; ++r) {
      hn::Store(low[r], tag, out[first + r].at);
      hn::Store(high[r], tag, out[first + r].at + lanes);
    }
  }
};

HWY_NOINLINE void multiply(const LineProduct product, int rows) { product.run(rows); }

template <AttentionPass Pass>
class HeadAttention {
  using Head = std::array<Line, max_head_size>;
  using Chunk = std::array<Line, chunk_rows>;

 public:
  /// `others` has room for both arrays of the patch's other rows.
  HeadAttention(const AttentionJob& job, const AttentionTile& tile, float* others)
      : job_(job),
        size_(job.head_size),
        patch_(tile.patch),
        arrays_(job.arrays<float, Pass>(tile.head)),
        other_first_(others),
        other_second_(others + std::int64_t{patch_.other_end - patch_.other_start} * size_) {}

  void run() {
    for (int other = patch_.other_start; other < patch_.other_end; ++other) {
      std::copy_n(arrays_.other_first[job_.row_at(other)], size_, other_first_ + offset(other));
      std::copy_n(arrays_.other_second[job_.row_at(other)], size_, other_second_ + offset(other));
    }
    for (first_ = patch_.own_start; first_ < patch_.own_end; first_ += block_rows) {
      rows_ = std::min(block_rows, patch_.own_end - first_);
      start_block();
      const int end = patch_.other_end_for(first_ + rows_ - 1);
      for (int other = patch_.other_start; other < end; other += chunk_rows) {
        add_chunk(other, std::min(chunk_rows, end - other));
      }
      finish_block();
    }
  }

 private:
  std::int64_t offset(int other) const { return std::int64_t{other - patch_.other_start} * size_; }

  /// Lanes past the last row repeat it.
  int position(int lane) const { return first_ + std::min(lane, rows_ - 1); }

  void start_block() {
    for (int lane = 0; lane < block_rows; ++lane) {
      const std::int64_t row = job_.row_at(position(lane));
      float dot = 0;
      for (int c = 0; c < size_; ++c) {
        own_first_[c].at[lane] = arrays_.own_first[row][c] * (job_.scale * log2_e);
        if (Pass != AttentionPass::forward) own_second_[c].at[lane] = arrays_.own_second[row][c];
        if (Pass == AttentionPass::query_gradient) {
          dot += arrays_.own_second[row][c] * arrays_.out[row][c];
        }
      }
      total_.at[lane] = dot;
      shift_.at[lane] = -std::numeric_limits<float>::infinity();
      if (Pass == AttentionPass::query_gradient) {
        arrays_.dots[position(lane)] = dot;
        shift_.at[lane] = arrays_.log_sums[position(lane)];
      }
    }
    std::fill_n(first_sums_.begin(), size_, Line{});
    std::fill_n(second_sums_.begin(), size_, Line{});
  }

  void add_chunk(int other, int count) {
    const float* first = other_first_ + offset(other);
    const float* second = other_second_ + offset(other);
    multiply({first, size_, 1, own_first_.data(), size_, scores_.data(), false}, count);
    if constexpr (Pass == AttentionPass::forward) {
      weigh(count);
    } else {
      multiply({second, size_, 1, own_second_.data(), size_, slopes_.data(), false}, count);
      differentiate(other, count);
      multiply({first, 1, size_, slopes_.data(), count, first_sums_.data(), true}, size_);
    }
    if constexpr (Pass != AttentionPass::query_gradient) {
      multiply({second, 1, size_, scores_.data(), count, second_sums_.data(), true}, size_);
    }
  }

  /// Turns scores into weights relative to the largest score so far, and rescales the earlier sums.
  void weigh(int count) {
    for (int lane = 0; lane < block_rows; lane += lanes) {
      const Floats before = hn::Load(tag, shift_.at + lane);
      Floats largest = before;
      Floats odd_largest = hn::Load(tag, scores_[count - 1].at + lane);
      for (int j = 0; j + 1 < count; j += 2) {
        largest = hn::Max(largest, hn::Load(tag, scores_[j].at + lane));
        odd_largest = hn::Max(odd_largest, hn::Load(tag, scores_[j + 1].at + lane));
      }
      largest = hn::Max(largest, odd_largest);
      Floats total = hn::Zero(tag);
#pragma GCC unroll 4
      for (int j = 0; j < count; ++j) {
        const Floats weight = power_of_two(hn::Sub(hn::Load(tag, scores_[j].at + lane), largest));
        hn::Store(weight, tag, scores_[j].at + lane);
        total = hn::Add(total, weight);
      }
      const Floats factor = power_of_two(hn::Sub(before, largest));
      hn::Store(largest, tag, shift_.at + lane);
      hn::Store(hn::MulAdd(hn::Load(tag, total_.at + lane), factor, total), tag, total_.at + lane);
      for (int c = 0; c < size_; ++c) {
        float* sum = second_sums_[c].at + lane;
        hn::Store(hn::Mul(hn::Load(tag, sum), factor), tag, sum);
      }
    }
  }

  /// Turns scores into weights, and the weights' gradients into the scores'.
  void differentiate(int other, int count) {
    constexpr bool by_other = Pass == AttentionPass::key_gradient;
    for (int lane = 0; lane < block_rows; lane += lanes) {
      const auto is_kept = hn::FirstN(tag, std::max(0, patch_.first_borrowed - first_ - lane));
      for (int j = 0; j < count; ++j) {
        const Floats shift =
            by_other ? hn::Set(tag, arrays_.log_sums[other + j]) : hn::Load(tag, shift_.at + lane);
        const Floats dot =
            by_other ? hn::Set(tag, arrays_.dots[other + j]) : hn::Load(tag, total_.at + lane);
        Floats weight = power_of_two(hn::Sub(hn::Load(tag, scores_[j].at + lane), shift));
        if (by_other && other + j >= patch_.own_end) weight = hn::IfThenZeroElse(is_kept, weight);
        float* slope = slopes_[j].at + lane;
        hn::Store(weight, tag, scores_[j].at + lane);
        hn::Store(hn::Mul(weight, hn::Sub(hn::Load(tag, slope), dot)), tag, slope);
      }
    }
  }

  void finish_block() const {
    for (int lane = 0; lane < rows_; ++lane) {
      const std::int64_t row = job_.row_at(first_ + lane);
      for (int c = 0; c < size_; ++c) {
        if (Pass == AttentionPass::forward) {
          arrays_.out[row][c] = second_sums_[c].at[lane] / total_.at[lane];
        } else {
          arrays_.first_gradient[row][c] = first_sums_[c].at[lane] * job_.scale;
        }
        if (Pass == AttentionPass::key_gradient) {
          arrays_.second_gradient[row][c] = second_sums_[c].at[lane];
        }
      }
      if (Pass == AttentionPass::forward && arrays_.log_sums != nullptr) {
        arrays_.log_sums[first_ + lane] = shift_.at[lane] + std::log2(total_.at[lane]);
      }
    }
  }

  Head own_first_, own_second_, first_sums_, second_sums_;
  Chunk scores_, slopes_;
  /// Forward: the largest score, and the sum of weights. Then: the log sum, and the dot product.
  Line shift_, total_;
  const AttentionJob& job_;
  int size_;
  Patch patch_;
  HeadArrays<float> arrays_;
  float* other_first_;
  float* other_second_;
  int first_ = 0;
  int rows_ = 0;
};

void attend(const AttentionJob& job) {
  const std::int64_t tasks = job.tile_count(job.patch_size);
  const auto slots = static_cast<int>(std::min<std::int64_t>(num_threads(), tasks));
  // Keys that the last patch borrows meet the queries of two patches.
  const std::int64_t others = std::min(2 * job.patch_size, job.rows);
  const Tensor scratch = empty({slots, 2 * others * job.head_size}, DType::float32);
  visit_pass(job.pass, [&]<AttentionPass Pass>() HWY_ATTR {
    for_each_task(tasks, slots, [&](std::int64_t task, int slot) HWY_ATTR {
      HeadAttention<Pass>(job, job.tile(task, job.patch_size),
                          scratch.data<float>() + slot * scratch.strides()[0])
          .run();
    });
  });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(attend);

void run(const Stream& /*stream*/, const AttentionJob& job) {
  HWY_DISPATCH_TABLE(attend)[loop_target().index](job);
}

}  // namespace pumice::detail::cpu_target
#endif
