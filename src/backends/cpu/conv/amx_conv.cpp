// Sparse convolution on AMX. As in the vector kernel, a task sums a block of output rows, and lists
// those that have each tap. Their inputs are gathered into tiles, and the products are added to the
// rows' sums. Each stage lags the one before it, since a tile is slow to meet fresh stores.

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <cstring>
#include <utility>

#include <pumice/tensor.hpp>

#include "backends/cpu/conv/amx.hpp"
#include "core/threads.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/amx_conv.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/conv/conv_block-inl.hpp"

#if HWY_TARGET == HWY_AVX3
#include "backends/cpu/conv/amx_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

class TileConv {
 public:
  static std::int64_t scratch_size(const ConvJob& job, std::int64_t rows) {
    const int in = round_up(job.problem.in_channels, tile_span);
    const std::int64_t width = round_up(job.problem.out_channels, tile_span);
    return (rows + 1) * width + std::int64_t{in} * tile_span + EntryRows::scratch_size(in);
  }

  TileConv(const ConvJob& job, std::int64_t first_row, int rows, float* scratch)
      : job_(job),
        first_row_(first_row),
        rows_(rows),
        steps_(ceil_div(job.problem.in_channels, tile_span)),
        panels_(ceil_div(job.problem.out_channels, tile_span)),
        sums_{scratch, std::int64_t{panels_} * tile_span},
        gathered_(reinterpret_cast<BFloat16*>(sums_[rows + 1])),
        inputs_({static_cast<const BFloat16*>(job.features), job.feature_stride},
                job.problem.in_channels, job.chains,
                sums_[rows + 1] + std::int64_t{steps_} * tile_square) {}

  void run() {
    const Tiles tiles;
    std::memset(sums_.values, 0, sizeof(float) * rows_ * sums_.stride);
    int turn = 0;
    Group waiting{};
    for (int tap = 0, list = 0; tap < job_.problem.taps; ++tap) {
      TapPairs& pairs = lists_[list % lists_.size()];
      pairs.list(job_, tap, first_row_, rows_);
      list += pairs.count > 0 ? 1 : 0;
      for (int first = 0; first < pairs.count; first += tile_span, turn ^= 1) {
        const Group group{pairs.targets.data() + first, std::min(tile_span, pairs.count - first),
                          tap, gathered_ + std::int64_t{turn} * steps_ * tile_square};
        gather(pairs, first, group);
        multiply(std::exchange(waiting, group));
      }
    }
    multiply(waiting);
    add_product();
    finish_narrow_block(job_, first_row_, rows_, sums_);
  }

 private:
  /// Up to `tile_span` pairs of one tap.
  struct Group {
    const std::int32_t* targets;
    int count;
    int tap;
    /// [steps, span, span]
    BFloat16* inputs;
  };
  /// One panel of a group's product, on its way to the sums.
  struct Product {
    const std::int32_t* targets;
    int count;
    int panel;
  };

  void gather(const TapPairs& pairs, int first, const Group& group) const {
    const int length = job_.problem.in_channels;
    const EntryRows inputs = inputs_;
    for (int r = 0; r < group.count; ++r) {
      if (first + tile_span + r < pairs.count)
        inputs.prefetch(pairs.sources[first + tile_span + r]);
      const BFloat16* row = inputs.row(pairs.sources[first + r]);
      BFloat16* target = group.inputs + r * tile_span;
      int k = 0;
      for (; k + tile_span <= length; k += tile_span, target += tile_square) {
        _mm512_store_si512(target, _mm512_loadu_si512(row + k));
      }
      if (k < length) _mm512_store_si512(target, load_step(row + k, length - k));
    }
  }

  void multiply(const Group& group) {
    if (group.count > tile_rows) return multiply_tiles<true>(group);
    if (group.count > 0) multiply_tiles<false>(group);
  }

  template <bool HasLowerHalf>
  void multiply_tiles(const Group& group) {
    const auto* weights = static_cast<const BFloat16*>(job_.filter) +
                          std::int64_t{group.tap} * panels_ * steps_ * tile_square;
    for (int panel = 0; panel < panels_; ++panel) {
      Tiles::clear_sums();
      for (std::int64_t step = 0; step < steps_; ++step, weights += tile_square) {
        Tiles::add_product<HasLowerHalf>(group.inputs + step * tile_square, weights);
      }
      add_product();
      Tiles::store_sums<HasLowerHalf>(product_values_.data());
      product_ = {group.targets, group.count, panel};
    }
  }

  HWY_INLINE void add_product() {
    const FloatTag tag;
    const Product product = product_;
    const RowArray<float> sums{sums_.values + product.panel * tile_span, sums_.stride};
    const float* values = product_values_.data();
#pragma GCC unroll 4
    for (int r = 0; r < product.count; ++r, values += tile_span) {
      float* sum = sums[product.targets[r]];
      for (const int half : {0, tile_rows}) {
        hn::Store(hn::Add(hn::Load(tag, sum + half), hn::Load(tag, values + half)), tag,
                  sum + half);
      }
    }
  }

  const ConvJob& job_;
  std::int64_t first_row_;
  int rows_;
  int steps_;
  int panels_;
  /// With one more row, for a residual.
  RowArray<float> sums_;
  /// Room for two groups.
  BFloat16* gathered_;
  EntryRows inputs_;
  /// One for each stage, since each may be at another tap.
  std::array<TapPairs, 3> lists_;
  Product product_{};
  alignas(cache_line) std::array<float, tile_square> product_values_;
};

void convolve_on_tiles(const ConvJob& job) {
  const std::int64_t rows = job.problem.rows;
  // The sums may be four times those of the vector kernel, since a tap needs more rows to fill its
  // tiles, and every processor with AMX has 2 MB of cache for each core.
  const std::int64_t block = rows_of_block(rows, job.problem.out_channels, 8 * tile_span);
  const std::int64_t blocks = ceil_div(rows, block);
  const std::int64_t slots = std::min<std::int64_t>(num_threads(), blocks);
  const Tensor scratch = empty({slots, TileConv::scratch_size(job, block)}, DType::float32);
  for_each_task(blocks, static_cast<int>(slots), [&](std::int64_t task, int slot) HWY_ATTR {
    const auto count = static_cast<int>(std::min(block, rows - task * block));
    TileConv(job, task * block, count, scratch.data<float>() + slot * scratch.strides()[0]).run();
  });
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace pumice::detail::cpu_target {

#if defined(__x86_64__) && HWY_TARGETS & HWY_AVX3
bool has_amx() {
  static const bool is_granted = [] {
    constexpr unsigned bfloat16_tiles = 1U << 22 | 1U << 24;
    constexpr int request_permission = 0x1023;
    constexpr int tile_data = 18;
    std::array<unsigned, 4> features{};
    __get_cpuid_count(7, 0, features.data(), &features[1], &features[2], &features[3]);
    return loop_target().bit == HWY_AVX3 && (features[3] & bfloat16_tiles) == bfloat16_tiles &&
           syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  }();
  return is_granted;
}

void run_on_amx(const ConvJob& job) { N_AVX3::convolve_on_tiles(job); }
#else
bool has_amx() { return false; }

void run_on_amx(const ConvJob& /*job*/) { std::abort(); }
#endif

}  // namespace pumice::detail::cpu_target
#endif
