#pragma once

#include <cstdint>

#include <pumice/dtype.hpp>
#include <pumice/sparse/activation.hpp>

#include "core/integer_math.hpp"
#include "core/jobs/edges.hpp"

namespace pumice::detail {

inline constexpr int taps_per_mask = 32;

/// A map's output rows, ordered so that neighbours have nearly the same taps. A kernel walks a tile
/// of them and skips each tap that a whole group lacks.
struct SortedTiles {
  static constexpr int group_rows = 16;
  static constexpr int row_multiple = 256;

  std::int64_t padded_rows;
  std::int32_t* order;  ///< [padded rows]: the output row, or -1 in the padding.
  /// [taps, padded rows]: the table's entry. Unset where all of `row_multiple` rows lack the tap.
  std::int32_t* inputs;
  std::uint32_t* masks;  ///< [mask words, groups]: a bit for each tap that the group has.

  PUMICE_HD std::uint32_t* masks_of_word(int word) const {
    return masks + word * (padded_rows / group_rows);
  }
};

/// The output channel to put at `position` among a tensor core's columns, so that the 8 columns
/// that a lane holds out of every 32 are neighbours in memory.
PUMICE_HD constexpr int channel_at(int position) {
  return (position & ~30) | (position & 6) << 2 | (position >> 2 & 6);
}

/// Where a 16-byte vector goes in its row of 4 or 8, so that one vector from each of 8 successive
/// rows touches every bank of shared memory once. It is its own inverse.
PUMICE_HD constexpr int swizzled_vector(int row, int vector, int vectors_per_row) {
  return vector ^ (vectors_per_row == 8 ? row & 7 : row >> 1 & 3);
}

/// A packed filter is [taps, panels, padded in, panel], with zeros in the padding. With stages it
/// is [taps, panels, stages, panel, stage channels], each stage as tensor cores read it: its rows
/// placed by `channel_at`, and its vectors by `swizzled_vector`. Staged float32 is rounded to tf32.
/// With pairs it is [taps, panels, padded in / 2, panel, 2], as x86's bfloat16 products read it.
struct FilterLayout {
  int panel;  ///< Output channels that lie together.
  int in_multiple;
  int stage_channels = 0;
  /// If set, the layout has pairs, and the filter's inputs alone are padded to a multiple of this.
  int paired_multiple = 0;

  PUMICE_HD int panels(int out_channels) const { return ceil_div(out_channels, panel); }
  PUMICE_HD int padded_in(int in_channels) const {
    return round_up(in_channels, greater(in_multiple, greater(stage_channels, paired_multiple)));
  }
  friend bool operator==(const FilterLayout&, const FilterLayout&) = default;
};

/// A filter as its owner keeps it: [taps, in, out], with strides in elements.
struct PlainFilter {
  const void* weights;
  std::int64_t tap_stride;
  std::int64_t in_stride;
  std::int64_t out_stride;
  int in_channels;
  int out_channels;
  /// Whether it is float32, to be packed in 16 bits. Otherwise packing keeps its dtype.
  bool narrows;
};

enum class Contraction : std::uint8_t { conv, filter_gradient };

struct ConvProblem {
  Contraction contraction;
  DType dtype;
  bool allow_tf32;
  bool has_chains;
  int taps;
  int in_channels;
  int out_channels;
  std::int64_t rows;  ///< Of the output.
};

/// A kernel, and the form in which it wants its arguments.
struct ConvVariant {
  const char* name;
  /// Means something to its back end alone.
  std::int64_t id;
  /// The features too are padded to `filter.in_multiple` channels, and their rows aligned to that.
  FilterLayout filter;
  bool wants_sorted_tiles = false;
  bool wants_counters = false;
  /// Whether aligned rows of features need no padding, since it reads only `feature_channels`.
  bool reads_part_vectors = false;
  /// Whether it can take a bias in the features' dtype, which saves converting one.
  bool reads_narrow_bias = false;
  /// It can pack a filter of up to so many packed elements itself, which saves a launch.
  int packs_elements = 0;
  /// For a filter gradient: the splits that would keep the device busy, and the pairs in a chunk.
  int splits = 0;
  int chunk = 0;
};

/// What every convolution makes of a row's sums: `activation(sums * scale + bias + residual)`.
struct Epilogue {
  // Each may be null. Scale and bias are float64 for float64 features, else float32.
  const void* scale = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  std::int64_t residual_stride = 0;
  /// Whether the bias is in the features' 16-bit dtype instead, for a variant that reads that.
  bool has_narrow_bias = false;
  Activation activation{};

  PUMICE_HD bool has_relu() const { return activation.kind == Activation::Kind::relu; }
  /// Kernels keep every activation but ReLU out of their main path, which stays lean.
  PUMICE_HD bool has_rare_activation() const {
    return activation.kind != Activation::Kind::none && !has_relu();
  }
};

/// `out[o] = epilogue(sum over taps t of features[input(t, o)] @ filter[t])`, summed in an order
/// that the problem and the variant fix.
struct ConvJob {
  ConvProblem problem;  ///< With the padded channel count.
  ConvVariant variant;

  // Strides are between rows, in elements. `out` may be `residual`, and overlaps nothing else.
  const void* features;
  std::int64_t feature_stride;
  int feature_channels;
  void* out;
  std::int64_t out_stride;
  void* filter;
  /// If this has weights, the kernel first fills `filter` from them.
  PlainFilter plain;

  // The form that the variant wants is set. If neither is, there is one tap and o reads row o.
  const std::int32_t* table;
  SortedTiles tiles;
  EdgeChains chains;
  /// If the variant wants them: two zeros, to be left so.
  std::uint32_t* counters;

  Epilogue epilogue;
  // A back end may set these for its kernels: whether the rows of the epilogue's arrays and of
  // the output start aligned vectors, and whether the activation is also a common one.
  bool has_aligned_rows;
  bool has_lean_epilogue;
};

}  // namespace pumice::detail
