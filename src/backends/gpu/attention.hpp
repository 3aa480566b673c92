#pragma once

// Patch attention without matrix units, summed in float32. A work-item keeps a few own rows in
// registers, and the group passes the others through local memory, from which all items read the
// same words.

#include <cmath>
#include <limits>

#include <pumice/kernel/walk.hpp>

#include "core/device_code.hpp"
#include "core/elements.hpp"
#include "kernels/attention/job.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// For heads of up to `Width` channels, of any of `Types`. A `Group` has `number`, `item` and
/// `meet()`.
template <int Width, AttentionPass Pass, class... Types>
class PlainAttention {
  static constexpr bool is_forward = Pass == AttentionPass::forward;
  static constexpr int own_rows = is_forward && Width <= 20 ? 2 : 1;
  static constexpr int stage_rows = Width <= 32 ? 64 : 32;
  /// The other rows that share one look at the largest score.
  static constexpr int step_rows = is_forward ? 4 : 1;

 public:
  static constexpr int items = 128;
  static constexpr int tile_rows = items * own_rows;

  struct alignas(16) Local {
    float first[stage_rows][Width];
    float second[stage_rows][Width];
    float log_sums[stage_rows];
    float dots[stage_rows];
  };

  template <class Group>
  PUMICE_HD static void run(const AttentionJob& job, const Group& group, Local& local) {
    const AttentionTile tile = job.tile(group.number, tile_rows);
    const Patch& patch = tile.patch;
    if (tile.first >= patch.own_end) return;
    const auto with_arrays = [&](const auto& use)
                                 PUMICE_IN_KERNEL { visit_arrays<Types...>(job, tile.head, use); };
    const auto position = [&](int r) { return tile.first + r * items + group.item; };

    OwnRow own[own_rows];
    with_arrays([&](const auto& arrays) PUMICE_IN_KERNEL {
      PUMICE_UNROLL
      for (int r = 0; r < own_rows; ++r)
        own[r].load(job, arrays, lesser(position(r), patch.own_end - 1));
    });
    const int own_limit = patch.other_end_for(position(0));
    for (int start = patch.other_start; start < patch.other_end; start += stage_rows) {
      const int count = lesser(int{stage_rows}, patch.other_end - start);
      group.meet();
      with_arrays([&](const auto& arrays)
                      PUMICE_IN_KERNEL { stage(job, arrays, start, count, group.item, local); });
      group.meet();
      PUMICE_KEEP_ROLLED
      for (int j = 0; j < count; j += step_rows) {
        if constexpr (is_forward) {
          attend(own, local, j, count);
        } else {
          own[0].differentiate(local, j, start + j < own_limit);
        }
      }
    }
    with_arrays([&](const auto& arrays) PUMICE_IN_KERNEL {
      PUMICE_UNROLL
      for (int r = 0; r < own_rows; ++r) {
        if (position(r) < patch.own_end) own[r].store(job, arrays, position(r));
      }
    });
  }

 private:
  using Row = float[Width];

  template <class T, class... Others, class Use>
  PUMICE_HD PUMICE_IN_KERNEL static void visit_arrays(const AttentionJob& job, int head,
                                                      const Use& use) {
    if constexpr (sizeof...(Others) > 0) {
      if (job.dtype != dtype_constant<T>) return visit_arrays<Others...>(job, head, use);
    }
    use(job.arrays<T, Pass>(head));
  }

  PUMICE_HD static float dot(const Row& a, const Row& b) {
    float sum = 0;
    PUMICE_UNROLL
    for (int c = 0; c < Width; ++c) sum = std::fma(a[c], b[c], sum);
    return sum;
  }

  PUMICE_HD static void add_scaled(Row& sums, float factor, const Row& row) {
    PUMICE_UNROLL
    for (int c = 0; c < Width; ++c) sums[c] = std::fma(factor, row[c], sums[c]);
  }

  struct OwnRow {
    Row first, second, first_sums, second_sums;
    /// Forward: the largest score, and the sum of weights. Then: the log sum, and the dot product.
    float shift, total;

    template <class T>
    PUMICE_HD PUMICE_IN_KERNEL void load(const AttentionJob& job, const HeadArrays<T>& arrays,
                                         int position) {
      const std::int64_t row = job.row_at(position);
      shift = Pass == AttentionPass::query_gradient ? arrays.log_sums[position]
                                                    : -std::numeric_limits<float>::infinity();
      total = 0;
      PUMICE_UNROLL
      for (int c = 0; c < Width; ++c) {
        first[c] = second[c] = first_sums[c] = second_sums[c] = 0;
        if (c >= job.head_size) continue;
        first[c] = arrays.own_first[row][c] * (job.scale * log2_e);
        if (!is_forward) second[c] = arrays.own_second[row][c];
        if (Pass == AttentionPass::query_gradient) total += second[c] * arrays.out[row][c];
      }
    }

    PUMICE_HD void differentiate(const Local& local, int j, bool meets) {
      constexpr bool by_other = Pass == AttentionPass::key_gradient;
      const float score = dot(first, local.first[j]) - (by_other ? local.log_sums[j] : shift);
      const float weight = meets ? std::exp2(score) : 0;
      const float slope = dot(second, local.second[j]) - (by_other ? local.dots[j] : total);
      add_scaled(first_sums, weight * slope, local.first[j]);
      if (by_other) add_scaled(second_sums, weight, local.second[j]);
    }

    template <class T>
    PUMICE_HD PUMICE_IN_KERNEL void store(const AttentionJob& job, const HeadArrays<T>& arrays,
                                          int position) const {
      const std::int64_t row = job.row_at(position);
      PUMICE_UNROLL
      for (int c = 0; c < Width; ++c) {
        if (c >= job.head_size) continue;
        if (is_forward) arrays.out[row][c] = static_cast<T>(second_sums[c] / total);
        if (!is_forward) arrays.first_gradient[row][c] = static_cast<T>(first_sums[c] * job.scale);
        if (Pass == AttentionPass::key_gradient)
          arrays.second_gradient[row][c] = static_cast<T>(second_sums[c]);
      }
      if (Pass == AttentionPass::query_gradient) arrays.dots[position] = total;
      if (is_forward && arrays.log_sums != nullptr) {
        arrays.log_sums[position] = shift + std::log2(total);
      }
    }
  };

  /// Rows and channels that do not exist are zeros.
  template <class T>
  PUMICE_HD PUMICE_IN_KERNEL static void stage(const AttentionJob& job, const HeadArrays<T>& arrays,
                                               int start, int count, int item, Local& local) {
    for (int i = item; i < stage_rows * Width; i += items) {
      const int j = i / Width;
      const int c = i % Width;
      const bool exists = j < count && c < job.head_size;
      const std::int64_t row = job.row_at(start + lesser(j, count - 1));
      local.first[j][c] = exists ? static_cast<float>(arrays.other_first[row][c]) : 0;
      local.second[j][c] = exists ? static_cast<float>(arrays.other_second[row][c]) : 0;
    }
    if (Pass == AttentionPass::key_gradient && item < count) {
      local.log_sums[item] = arrays.log_sums[start + item];
      local.dots[item] = arrays.dots[start + item];
    }
  }

  PUMICE_HD static void attend(OwnRow (&own)[own_rows], const Local& local, int first, int count) {
    float scores[own_rows][step_rows];
    PUMICE_UNROLL
    for (int i = 0; i < step_rows * own_rows; ++i) {
      const int j = i / own_rows;
      const float score = dot(own[i % own_rows].first, local.first[first + j]);
      scores[i % own_rows][j] = first + j < count ? score : -std::numeric_limits<float>::infinity();
    }
    PUMICE_UNROLL
    for (int r = 0; r < own_rows; ++r) {
      float largest = own[r].shift;
      PUMICE_UNROLL
      for (int j = 0; j < step_rows; ++j) largest = std::fmax(largest, scores[r][j]);
      if (largest == own[r].shift) continue;
      const float factor = std::exp2(own[r].shift - largest);
      own[r].shift = largest;
      own[r].total *= factor;
      PUMICE_UNROLL
      for (int c = 0; c < Width; ++c) own[r].second_sums[c] *= factor;
    }
    PUMICE_UNROLL
    for (int i = 0; i < step_rows * own_rows; ++i) {
      OwnRow& row = own[i % own_rows];
      const float weight = std::exp2(scores[i % own_rows][i / own_rows] - row.shift);
      row.total += weight;
      add_scaled(row.second_sums, weight, local.second[first + i / own_rows]);
    }
  }
};

/// Calls `launch.template operator()<Kernel>()` with the narrowest kernel that holds a head.
template <class... Types, class Launch>
void visit_plain_attention(const AttentionJob& job, const Launch& launch) {
  visit_pass(job.pass, [&]<AttentionPass Pass>() {
    if (job.head_size <= 16)
      return launch.template operator()<PlainAttention<16, Pass, Types...>>();
    if (job.head_size <= 20)
      return launch.template operator()<PlainAttention<20, Pass, Types...>>();
    if (job.head_size <= 32)
      return launch.template operator()<PlainAttention<32, Pass, Types...>>();
    launch.template operator()<PlainAttention<max_head_size, Pass, Types...>>();
  });
}

}  // namespace pumice::detail::PUMICE_TARGET
