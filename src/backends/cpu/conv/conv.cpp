// Sparse convolution on Highway. A task sums a block of output rows in a buffer that stays in
// cache. For each tap it lists the rows that have one, and multiplies those a few at a time,
// reading the inputs in place. So no work goes to absent taps, and a row's sum never depends on its
// block.

#include <algorithm>
#include <cstring>

#include <pumice/tensor.hpp>

#include "backends/cpu/conv/amx.hpp"
#include "core/elements.hpp"
#include "core/jobs/conv.hpp"
#include "core/threads.hpp"
#include "kernels/families.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/conv.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/conv/conv_block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

constexpr std::int64_t weight_slab_bytes = 160 << 10;

/// The hardware follows a long row once it has begun.
template <class T>
HWY_INLINE void prefetch_start(const T* row, int length) {
  const int bytes = std::min<int>(length * sizeof(T), 6 * cache_line);
  for (int offset = 0; offset < bytes; offset += cache_line) {
    __builtin_prefetch(reinterpret_cast<const char*>(row) + offset);
  }
}

template <class T>
class BlockConv {
 public:
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  static constexpr int lanes = hn::MaxLanes(Tag());
  static constexpr int panel = panel_vectors * lanes;

  /// `mixed` has room for a group of input rows, if the job has chains.
  BlockConv(const ConvJob& job, std::int64_t first_row, int rows, T* sums, T* mixed)
      : job_(job),
        depth_(job.problem.in_channels),
        panels_(job.variant.filter.panels(job.problem.out_channels)),
        first_row_(first_row),
        rows_(rows),
        sums_(sums),
        mixed_(mixed) {}

  void run() {
    std::memset(sums_, 0, sizeof(T) * rows_ * panels_ * panel);
    const std::int64_t panel_size = std::int64_t{depth_} * panel;
    const int slabs = ceil_div(panels_ * panel_size * std::int64_t{sizeof(T)}, weight_slab_bytes);
    const int slab_panels = ceil_div(panels_, slabs);
    for (int tap = 0; tap < job_.problem.taps; ++tap) {
      pairs_.list(job_, tap, first_row_, rows_);
      const T* weights = static_cast<const T*>(job_.filter) + tap * panels_ * panel_size;
      for (int first = 0; first < panels_; first += slab_panels) {
        multiply_pairs(weights + first * panel_size, first, std::min(slab_panels, panels_ - first));
      }
    }
    const RowArray<const T> residual{static_cast<const T*>(job_.epilogue.residual),
                                     job_.epilogue.residual_stride};
    const RowArray<T> out{static_cast<T*>(job_.out), job_.out_stride};
    for (std::int64_t row = 0; row < rows_; ++row) {
      finish_row(job_, sums_ + row * panels_ * panel,
                 residual.values != nullptr ? residual[first_row_ + row] : nullptr,
                 out[first_row_ + row]);
    }
  }

 private:
  RowArray<const T> features() const {
    return {static_cast<const T*>(job_.features), job_.feature_stride};
  }

  const T* first_input(int pair) const {
    const std::int32_t entry = pairs_.sources[pair];
    return features()[job_.chains.links != nullptr ? job_.chains.links[entry].source : entry];
  }

  void multiply_pairs(const T* weights, int first_panel, int panels) const {
    for (int pair = 0; pair < pairs_.count;) {
      // Two even groups at the end, since a group of one or two rows waits on its own sums.
      const int left = pairs_.count - pair;
      const int rows = left <= most_rows ? left : std::min(most_rows, (left + 1) / 2);
      for (int next = pair + rows; next < std::min(pairs_.count, pair + rows + most_rows); ++next) {
        prefetch_start(first_input(next), depth_);
      }
      for (int r = 0; job_.chains.links != nullptr && r < rows; ++r) {
        mix_chain(job_.chains, pairs_.sources[pair + r], features(), depth_, mixed_ + r * depth_);
      }
      multiply_group<most_rows>(rows, pair, weights, first_panel, panels);
      pair += rows;
    }
  }

  template <int Rows>
  HWY_INLINE void multiply_group(int rows, int pair, const T* weights, int first_panel,
                                 int panels) const {
    if constexpr (Rows > 1) {
      if (rows < Rows) return multiply_group<Rows - 1>(rows, pair, weights, first_panel, panels);
    }
    multiply_rows<Rows>(pair, weights, first_panel, panels);
  }

  template <int Rows>
  HWY_NOINLINE void multiply_rows(int pair, const T* weights, int first_panel, int panels) const {
    const Tag tag;
    const std::int64_t depth = depth_;
    const T* inputs[Rows];
    T* targets[Rows];
    for (int r = 0; r < Rows; ++r) {
      inputs[r] =
          job_.chains.links != nullptr ? mixed_ + r * depth : features()[pairs_.sources[pair + r]];
      targets[r] = sums_ + (std::int64_t{pairs_.targets[pair + r]} * panels_ + first_panel) * panel;
    }
    for (std::int64_t column = 0; column < panels * panel; column += panel) {
      Vector left[Rows];
      Vector right[Rows];
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) left[r] = right[r] = hn::Zero(tag);
#pragma GCC unroll 4
      for (std::int64_t k = 0; k < depth; ++k, weights += panel) {
        const Vector left_weights = hn::Load(tag, weights);
        const Vector right_weights = hn::Load(tag, weights + lanes);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) {
          const Vector input = hn::Set(tag, inputs[r][k]);
          left[r] = hn::MulAdd(input, left_weights, left[r]);
          right[r] = hn::MulAdd(input, right_weights, right[r]);
        }
      }
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) {
        T* sum = targets[r] + column;
        hn::Store(hn::Add(hn::Load(tag, sum), left[r]), tag, sum);
        hn::Store(hn::Add(hn::Load(tag, sum + lanes), right[r]), tag, sum + lanes);
      }
    }
  }

  const ConvJob& job_;
  int depth_;
  int panels_;
  std::int64_t first_row_;
  int rows_;
  T* sums_;
  T* mixed_;
  TapPairs pairs_;
};

template <class T>
void convolve_as(const ConvJob& job) {
  const std::int64_t rows = job.problem.rows;
  const int width = round_up(job.problem.out_channels, BlockConv<T>::panel);
  const std::int64_t block = rows_of_block(rows, width * sizeof(T), 48);
  const std::int64_t blocks = ceil_div(rows, block);

  const std::int64_t slots = std::min<std::int64_t>(num_threads(), blocks);
  const std::int64_t mixed =
      job.problem.has_chains ? most_rows * round_up(job.problem.in_channels, BlockConv<T>::panel)
                             : 0;
  const Tensor scratch = empty({slots, block * width + mixed}, dtype_of<T>());
  for_each_task(blocks, static_cast<int>(slots), [&](std::int64_t task, int slot) HWY_ATTR {
    const auto count = static_cast<int>(std::min(block, rows - task * block));
    T* sums = scratch.data<T>() + slot * scratch.strides()[0];
    BlockConv<T>(job, task * block, count, sums, sums + block * width).run();
  });
}

void convolve(const ConvJob& job) {
  visit_one_of<float, double>(job.problem.dtype, [&]<class T>() { convolve_as<T>(job); });
}

int panel_columns(DType dtype) {
  return dtype == DType::float32 ? BlockConv<float>::panel : BlockConv<double>::panel;
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(convolve);
HWY_EXPORT(panel_columns);

std::vector<ConvVariant> list_conv_variants(int /*device*/, const ConvProblem& problem) {
  std::vector<ConvVariant> variants;
  if (problem.dtype == DType::bfloat16 && has_amx()) return {{"AMX", 0, amx_filter_layout}};
  if (problem.dtype != DType::float32 && problem.dtype != DType::float64) return variants;
  for (const HighwayTarget& target : highway_targets()) {
    const int panel = HWY_DISPATCH_TABLE(panel_columns)[target.index](problem.dtype);
    variants.push_back({target.name, target.index, {panel, 1}, false});
  }
  return variants;
}

void run(const Stream& /*stream*/, const ConvJob& job) {
  if (job.problem.dtype == DType::bfloat16) return run_on_amx(job);
  HWY_DISPATCH_TABLE(convolve)[job.variant.id](job);
}

}  // namespace pumice::detail::cpu_target
#endif
