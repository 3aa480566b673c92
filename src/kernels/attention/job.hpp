#pragma once

#include <cstdint>

#include <pumice/dtype.hpp>

#include "core/integer_math.hpp"
#include "kernels/row_array.hpp"

namespace pumice::detail {

inline constexpr int max_head_size = 64;
inline constexpr float log2_e = 1.442695040888963F;

/// In each pass some rows stay put, its own, while the others of their patch stream past them.
enum class AttentionPass : std::uint8_t {
  forward,         ///< Own queries. Writes `out`, and `log_sums` if it is set.
  query_gradient,  ///< Own queries. Writes their gradient and `dots`.
  key_gradient,    ///< Own keys. Writes their gradient and the values'. Reads `dots`.
};

/// The rows that one patch has in a pass, as positions in the sorted order.
struct Patch {
  int own_start = 0;
  int own_end = 0;
  int other_start = 0;
  int other_end = 0;
  /// Own rows before this one meet only the others before `own_end`.
  int first_borrowed = 0;

  PUMICE_HD int other_end_for(int own) const { return own < first_borrowed ? own_end : other_end; }
};

/// One head's columns in a pass. The products of the own and the other rows' first arrays are the
/// scores, and those of their second arrays are the scores' gradients.
template <class T>
struct HeadArrays {
  RowArray<const T> own_first, own_second, other_first, other_second;
  /// The forward pass writes this, and the queries' pass reads it.
  RowArray<T> out;
  RowArray<T> first_gradient, second_gradient;
  float* log_sums;
  float* dots;
};

/// The own rows from `first` on, of one patch and one head.
struct AttentionTile {
  Patch patch;
  int head;
  int first;
};

/// Softmax attention within runs of `patch_size` sorted rows. A batch's last patch is filled up
/// with the keys just before it. No pass stores the scores.
struct AttentionJob {
  AttentionPass pass = AttentionPass::forward;
  /// Of every array that is not typed here: float32, or on a device 16 bits too.
  DType dtype;
  bool allow_tf32;
  int rows;
  int heads;
  int head_size;
  int patch_size;
  float scale;

  /// [rows]: the row at each position.
  const std::int32_t* order;
  int batches;
  /// [batches + 1]: each batch's first position. Null if there is one batch.
  const std::int32_t* batch_starts;

  // Strides are between rows, in elements. In bytes, that of `qkv` fits in int32.
  const void* qkv;  ///< [rows, 3, heads, head size].
  std::int64_t qkv_stride;
  void* out;  ///< [rows, heads, head size].
  std::int64_t out_stride;
  /// [heads, positions]: the base-2 logarithm of each softmax's denominator.
  float* log_sums;

  // For the gradients, which are dense.
  const void* out_gradient = nullptr;
  void* qkv_gradient = nullptr;
  /// [heads, positions]: `out` times its gradient, summed over a head.
  float* dots = nullptr;

  PUMICE_HD int channels() const { return heads * head_size; }
  /// Stays inside the arrays even if `order` is no permutation.
  PUMICE_HD std::int64_t inside(std::int32_t row) const {
    return lesser(static_cast<std::uint32_t>(row), rows - 1U);
  }
  PUMICE_HD std::int64_t row_at(int position) const { return inside(order[position]); }

  /// Enough for any division into batches. Some patches are empty.
  PUMICE_HD int patch_count() const { return (rows - 1) / patch_size + batches; }

  PUMICE_HD Patch patch(int number) const {
    // Batch b numbers its patches from `start / patch_size + b`, which needs no table.
    int batch = 0;
    for (int high = batches; high - batch > 1;) {
      const int middle = (batch + high) / 2;
      (batch_starts[middle] / patch_size + middle <= number ? batch : high) = middle;
    }
    const int start = batch_starts != nullptr ? batch_starts[batch] : 0;
    const int end = batch_starts != nullptr ? batch_starts[batch + 1] : rows;
    const std::int64_t skipped = std::int64_t{number - start / patch_size - batch} * patch_size;
    if (skipped >= end - start) return {};
    const int own_start = start + static_cast<int>(skipped);
    const int own_end = own_start + lesser(patch_size, end - own_start);
    const int last_keys = greater(start, end - patch_size);
    if (pass != AttentionPass::key_gradient) {
      return {own_start, own_end, lesser(own_start, last_keys), own_end, 0};
    }
    return {own_start, own_end, own_start, last_keys < own_end ? end : own_end, last_keys};
  }

  PUMICE_HD std::int64_t tile_count(int tile_rows) const {
    return std::int64_t{patch_count()} * heads * ceil_div(lesser(patch_size, rows), tile_rows);
  }
  /// A tile is empty if it starts at or after its patch's end.
  PUMICE_HD AttentionTile tile(unsigned number, int tile_rows) const {
    const unsigned tiles = ceil_div(lesser(patch_size, rows), tile_rows);
    const Patch found = patch(static_cast<int>(number / tiles / heads));
    return {found, static_cast<int>(number / tiles % heads),
            found.own_start + static_cast<int>(number % tiles) * tile_rows};
  }

  template <class T, AttentionPass Pass>
  PUMICE_HD HeadArrays<T> arrays(int head) const {
    const int column = head * head_size;
    const auto part = [&](int number) {
      return RowArray<const T>{static_cast<const T*>(qkv) + number * channels() + column,
                               qkv_stride};
    };
    const auto gradient_of = [&](int number) {
      return RowArray<T>{static_cast<T*>(qkv_gradient) + number * channels() + column,
                         3 * channels()};
    };
    const RowArray<T> result{static_cast<T*>(out) + column, out_stride};
    const std::int64_t start = std::int64_t{head} * rows;
    float* const sums = log_sums != nullptr ? log_sums + start : nullptr;
    if constexpr (Pass == AttentionPass::forward) {
      return {part(0), {}, part(1), part(2), result, {}, {}, sums, nullptr};
    } else {
      const RowArray<const T> given{static_cast<const T*>(out_gradient) + column, channels()};
      if (Pass == AttentionPass::query_gradient) {
        return {part(0), given, part(1), part(2), result, gradient_of(0), {}, sums, dots + start};
      }
      return {part(1),        part(2),        part(0), given,       result,
              gradient_of(1), gradient_of(2), sums,    dots + start};
    }
  }
};

/// Calls `visitor.template operator()<pass>()`.
template <class Visitor>
void visit_pass(AttentionPass pass, const Visitor& visitor) {
  using enum AttentionPass;
  switch (pass) {
    case forward: return visitor.template operator()<forward>();
    case query_gradient: return visitor.template operator()<query_gradient>();
    case key_gradient: return visitor.template operator()<key_gradient>();
  }
}

}  // namespace pumice::detail
