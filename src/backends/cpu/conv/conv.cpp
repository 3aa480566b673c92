// Sparse convolution on Highway. A task sums a block of output rows in a buffer that stays in
// cache. For each tap it lists the rows that have one, and multiplies those a few at a time,
// reading the inputs in place. So no work goes to absent taps, and a row's sum never depends on its
// block.

#include <algorithm>
#include <cstring>
#include <utility>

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
#if HWY_TARGET == HWY_AVX3
#include "backends/cpu/conv/bfloat16_rows-inl.hpp"
#endif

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

/// How features and weights of type `T` are multiplied and summed.
template <class T>
struct Arithmetic {
  using Sum = T;
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;
  /// The input channels that one multiplication takes.
  static constexpr int step = 1;

  static HWY_INLINE Vector load(const T* weights) { return hn::Load(Tag(), weights); }
  static HWY_INLINE Vector broadcast(const T* inputs, int /*count*/) {
    return hn::Set(Tag(), *inputs);
  }
  static HWY_INLINE Vector multiply_add(Vector inputs, Vector weights, Vector sums) {
    return hn::MulAdd(inputs, weights, sums);
  }
  /// Turns a row of sums into inputs, in place.
  static const T* as_inputs(T* sums, int /*length*/) { return sums; }

  static void finish_block(const ConvJob& job, std::int64_t first_row, int rows, RowArray<T> sums) {
    const RowArray<const T> residual{static_cast<const T*>(job.epilogue.residual),
                                     job.epilogue.residual_stride};
    const RowArray<T> out{static_cast<T*>(job.out), job.out_stride};
    for (int row = 0; row < rows; ++row) {
      finish_row<T>(job, sums[row],
                    residual.values != nullptr ? residual[first_row + row] : nullptr,
                    out[first_row + row]);
    }
  }
};

#if HWY_TARGET == HWY_AVX3
/// With AVX-512 BF16, where each float's lane holds a pair of factors.
template <>
struct Arithmetic<BFloat16> {
  using Sum = float;
  using Vector = hn::Vec512<float>;
  static constexpr int step = 2;

  static HWY_INLINE Vector load(const BFloat16* weights) { return {_mm512_load_ps(weights)}; }
  static HWY_INLINE Vector broadcast(const BFloat16* inputs, int count) {
    std::int32_t pair = 0;
    std::memcpy(&pair, inputs, count * sizeof(BFloat16));
    return {_mm512_castsi512_ps(_mm512_set1_epi32(pair))};
  }
  static HWY_INLINE Vector multiply_add(Vector inputs, Vector weights, Vector sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
    return sums;
  }
  static const BFloat16* as_inputs(float* sums, int length) {
    auto* narrow = reinterpret_cast<BFloat16*>(sums);
    narrow_row(sums, length, narrow);
    return narrow;
  }
  static constexpr auto finish_block = finish_narrow_block;
};
#endif

template <class T>
class BlockConv {
 public:
  using Math = Arithmetic<T>;
  using Sum = typename Math::Sum;
  using Tag = hn::ScalableTag<Sum>;
  using Vector = hn::Vec<Tag>;
  static constexpr int lanes = hn::MaxLanes(Tag());
  static constexpr int panel = panel_vectors * lanes;

  /// `job` is a `column_slice` of one with `all_panels`. `sums` has a spare row. `mixed` has room
  /// for a group of input rows, if the job has chains.
  BlockConv(const ConvJob& job, int all_panels, std::int64_t first_row, int rows,
            RowArray<Sum> sums, RowArray<Sum> mixed)
      : job_(job),
        depth_(job.problem.in_channels),
        panels_(job.variant.filter.panels(job.problem.out_channels)),
        all_panels_(all_panels),
        first_row_(first_row),
        rows_(rows),
        sums_(sums),
        mixed_(mixed) {}

  void run() {
    std::memset(sums_.values, 0, sizeof(Sum) * rows_ * sums_.stride);
    const std::int64_t panel_size = std::int64_t{round_up(depth_, Math::step)} * panel;
    const int slabs = ceil_div(panels_ * panel_size * std::int64_t{sizeof(T)}, weight_slab_bytes);
    const int slab_panels = ceil_div(panels_, slabs);
    for (int tap = 0; tap < job_.problem.taps; ++tap) {
      pairs_.list(job_, tap, first_row_, rows_);
      const T* weights = static_cast<const T*>(job_.filter) + tap * all_panels_ * panel_size;
      for (int first = 0; first < panels_; first += slab_panels) {
        multiply_pairs(weights + first * panel_size, first, std::min(slab_panels, panels_ - first));
      }
    }
    Math::finish_block(job_, first_row_, rows_, sums_);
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

  HWY_NOINLINE const T* mix(std::int32_t entry, Sum* mixed) const {
    mix_chain(job_.chains, entry, features(), depth_, mixed);
    return Math::as_inputs(mixed, depth_);
  }

  /// NEON multiplies by any lane of a register, so one load gives a row's next few channels. Their
  /// weights take 8 of the 32 registers, and the sums 18.
  template <int Rows, int... Lane>
  HWY_INLINE static void add_by_lane(const T* const (&inputs)[Rows], std::int64_t k,
                                     const T* weights, Vector (&left)[Rows], Vector (&right)[Rows],
                                     std::integer_sequence<int, Lane...> /*lanes*/) {
    const Vector left_weights[] = {Math::load(weights + Lane * panel)...};
    const Vector right_weights[] = {Math::load(weights + Lane * panel + lanes)...};
#pragma GCC unroll 16
    for (int r = 0; r < Rows; ++r) {
      const Vector input = hn::LoadU(Tag(), inputs[r] + k);
      ((left[r] = hn::MulAdd(hn::Broadcast<Lane>(input), left_weights[Lane], left[r]),
        right[r] = hn::MulAdd(hn::Broadcast<Lane>(input), right_weights[Lane], right[r])),
       ...);
    }
  }

  template <int Rows>
  HWY_NOINLINE void multiply_rows(int pair, const T* weights, int first_panel, int panels) const {
    const Tag tag;
    const std::int64_t depth = depth_;
    const T* inputs[Rows];
    Sum* targets[Rows];
    for (int r = 0; r < Rows; ++r) {
      const std::int32_t entry = pairs_.sources[pair + r];
      inputs[r] = job_.chains.links != nullptr ? mix(entry, mixed_[r]) : features()[entry];
      targets[r] = sums_[pairs_.targets[pair + r]] + first_panel * panel;
    }
    for (std::int64_t column = 0; column < panels * panel; column += panel) {
      Vector left[Rows];
      Vector right[Rows];
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) left[r] = right[r] = hn::Zero(tag);
      const auto add_step = [&](std::int64_t k, int count) HWY_ATTR __attribute__((always_inline)) {
        const Vector left_weights = Math::load(weights + k * panel);
        const Vector right_weights = Math::load(weights + k * panel + Math::step * lanes);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) {
          const Vector input = Math::broadcast(inputs[r] + k, count);
          left[r] = Math::multiply_add(input, left_weights, left[r]);
          right[r] = Math::multiply_add(input, right_weights, right[r]);
        }
      };
      if constexpr (HWY_ARCH_ARM_A64 && lanes > 1) {
        std::int64_t k = 0;
        for (; k + lanes <= depth; k += lanes) {
          add_by_lane(inputs, k, weights + k * panel, left, right,
                      std::make_integer_sequence<int, lanes>());
        }
        for (; k < depth; ++k) add_step(k, 1);
      } else if constexpr (Math::step == 1) {
#pragma GCC unroll 4
        for (std::int64_t k = 0; k < depth; ++k) add_step(k, 1);
      } else {
        // If the loop is unrolled, or an odd last channel follows it, GCC spills sums inside it.
        if (depth % 2 != 0) add_step(depth - 1, 1);
#pragma GCC unroll 1
        for (std::int64_t k = 0; k + 1 < depth; k += 2) add_step(k, 2);
      }
      weights += round_up(depth, Math::step) * panel;
#pragma GCC unroll 16
      for (int r = 0; r < Rows; ++r) {
        Sum* sum = targets[r] + column;
        hn::Store(hn::Add(hn::Load(tag, sum), left[r]), tag, sum);
        hn::Store(hn::Add(hn::Load(tag, sum + lanes), right[r]), tag, sum + lanes);
      }
    }
  }

  const ConvJob& job_;
  int depth_;
  int panels_;
  int all_panels_;
  std::int64_t first_row_;
  int rows_;
  RowArray<Sum> sums_;
  RowArray<Sum> mixed_;
  TapPairs pairs_;
};

/// The job for the output channels of some panels. Its filter keeps the whole one's tap stride.
template <class T>
ConvJob column_slice(ConvJob job, int first_panel, int panels) {
  using Conv = BlockConv<T>;
  const int first = first_panel * Conv::panel;
  const auto skip = [&](const void*& values, std::size_t bytes) {
    if (values != nullptr) values = static_cast<const char*>(values) + first * bytes;
  };
  skip(job.epilogue.scale, sizeof(typename Conv::Sum));
  skip(job.epilogue.bias, sizeof(typename Conv::Sum));
  skip(job.epilogue.residual, sizeof(T));
  job.out = static_cast<T*>(job.out) + first;
  job.filter = static_cast<T*>(job.filter) +
               std::int64_t{first} * round_up(job.problem.in_channels, Conv::Math::step);
  job.problem.out_channels = std::min(job.problem.out_channels - first, panels * Conv::panel);
  return job;
}

template <class T>
void convolve_as(const ConvJob& job) {
  using Sum = typename BlockConv<T>::Sum;
  // A block reads all its weights from the shared cache, which takes so many rows to repay. Where
  // the threads would get fewer, they divide the columns too.
  constexpr std::int64_t repaying_rows = 256;
  constexpr int least_panels = 2;
  const std::int64_t rows = job.problem.rows;
  const int all_panels = job.variant.filter.panels(job.problem.out_channels);
  int slices = 1;
  while (num_threads() > 1 && all_panels / slices >= 2 * least_panels &&
         rows * slices < tasks_per_thread * num_threads() * repaying_rows) {
    slices *= 2;
  }
  const int panels = ceil_div(all_panels, slices);
  slices = ceil_div(all_panels, panels);
  const int width = panels * BlockConv<T>::panel;
  const int depth = round_up(job.problem.in_channels, BlockConv<T>::panel);
  const std::int64_t block = std::min(rows, rows_of_block(rows * slices, width * sizeof(Sum), 48));
  const std::int64_t blocks = ceil_div(rows, block);

  const std::int64_t slots = std::min<std::int64_t>(num_threads(), blocks * slices);
  const std::int64_t mixed = job.problem.has_chains ? most_rows * depth : 0;
  const Tensor scratch = empty({slots, (block + 1) * width + mixed}, dtype_of<Sum>());
  for_each_task(
      blocks * slices, static_cast<int>(slots), [&](std::int64_t task, int slot) HWY_ATTR {
        const ConvJob slice =
            column_slice<T>(job, static_cast<int>(task / blocks) * panels, panels);
        const std::int64_t first = task % blocks * block;
        const auto count = static_cast<int>(std::min(block, rows - first));
        const RowArray<Sum> sums{scratch.data<Sum>() + slot * scratch.strides()[0], width};
        BlockConv<T>(slice, all_panels, first, count, sums, {sums[block + 1], depth}).run();
      });
}

void convolve(const ConvJob& job) {
#if HWY_TARGET == HWY_AVX3
  if (job.problem.dtype == DType::bfloat16) return convolve_as<BFloat16>(job);
#endif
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

namespace {

constexpr std::int64_t amx_variant = -1;

std::vector<ConvVariant> bfloat16_variants() {
  std::vector<ConvVariant> variants;
  if (has_amx()) variants.push_back({"AMX", amx_variant, amx_filter_layout});
#if defined(__x86_64__)
  if (loop_target().bit == HWY_AVX3 && __builtin_cpu_supports("avx512bf16")) {
    FilterLayout layout = amx_filter_layout;
    layout.paired_multiple = 2;
    variants.push_back({"AVX-512 BF16", loop_target().index, layout});
  }
#endif
  return variants;
}

}  // namespace

std::vector<ConvVariant> list_conv_variants(int /*device*/, const ConvProblem& problem) {
  if (problem.dtype == DType::bfloat16) return bfloat16_variants();
  std::vector<ConvVariant> variants;
  if (problem.dtype != DType::float32 && problem.dtype != DType::float64) return variants;
  for (const HighwayTarget& target : highway_targets()) {
    const int panel = HWY_DISPATCH_TABLE(panel_columns)[target.index](problem.dtype);
    variants.push_back({target.name, target.index, {panel, 1}, false});
  }
  return variants;
}

void run(const Stream& /*stream*/, const ConvJob& job) {
  if (job.variant.id == amx_variant) return run_on_amx(job);
  HWY_DISPATCH_TABLE(convolve)[job.variant.id](job);
}

}  // namespace pumice::detail::cpu_target
#endif
