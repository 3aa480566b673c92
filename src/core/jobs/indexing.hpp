#pragma once

// The steps of indexing and sorting. Every array is dense and has elements; offsets count elements.

#include <cstdint>
#include <limits>
#include <variant>

#include <pumice/tensor.hpp>

namespace pumice::detail {

/// `target[i] = start + i * step`, modulo 2^64.
struct Sequence {
  std::uint64_t* target;
  std::int64_t count;
  std::uint64_t start;
  std::uint64_t step;
};

/// Turns indices into an axis into offsets, and sets `*refused` if one is out of range.
struct IndicesToOffsets {
  const std::int64_t* indices;
  std::int64_t* offsets;
  std::int64_t count;
  std::int64_t lowest;
  std::int64_t size;
  std::int64_t stride;
  std::int32_t* refused;
};

/// Turns row-major positions in a view into offsets.
struct PositionsToOffsets {
  const std::int64_t* positions;
  std::int64_t* offsets;
  std::int64_t count;
  Shape shape;
  Strides strides;
};

/// `target = source[offsets]`: each element is read that far from its place in `source`, which has
/// the target's shape. The offsets broadcast to it.
struct Gather {
  const Tensor& target;
  const Tensor& source;
  const Tensor& offsets;
};

inline constexpr std::int64_t skipped_offset = std::numeric_limits<std::int64_t>::min();

/// `target[offsets] = source`, except where the offset is `skipped_offset`.
struct Scatter {
  const Tensor& target;
  const Tensor& source;
  const Tensor& offsets;
  /// Writes in row-major order, which only the host can do.
  bool in_order;
};

/// Given the stable order of the offsets' keys, skips all but the last of each run of equal ones.
struct SkipRepeats {
  const std::uint64_t* sorted_keys;
  const std::int32_t* order;
  std::int64_t* offsets;
  std::int64_t count;
};

/// A mask in chunks. With no `positions`, writes the number of set bytes in each to `totals`. With
/// them, reads the running totals and lists where the set bytes are.
struct ListMask {
  const std::uint8_t* mask;
  std::int64_t count;
  std::int64_t chunk_size;
  std::int64_t* totals;
  std::int64_t* positions;
};

/// Unsigned keys of at least 4 bytes that order as the elements do, with all NaNs last and equal.
struct MakeSortKeys {
  DType dtype;
  const void* elements;
  void* keys;
  std::int64_t count;
  bool descending;
};

/// For each value, the number of sorted elements that are less, or with `after_equals` not greater,
/// in the order of their sort keys. The sorted elements lie `stride` apart.
struct SearchSorted {
  DType dtype;
  const void* sorted;
  std::int64_t length;
  std::int64_t stride;
  const void* values;
  std::int64_t* positions;
  std::int64_t count;
  bool after_equals;
};

/// Writes which run each position is in, given where each run ends. The last ends at `count`.
struct ExpandRuns {
  const std::int64_t* ends;
  std::int64_t runs;
  std::int64_t* owners;
  std::int64_t count;
};

/// The stable order of each row of keys, as positions in the whole array, in time quadratic in the
/// row's length.
struct OrderShortRows {
  const void* keys;
  int key_bytes;
  std::int32_t* order;
  std::int64_t rows;
  int length;
};

struct IndexingJob {
  std::variant<Sequence, IndicesToOffsets, PositionsToOffsets, Gather, Scatter, SkipRepeats,
               ListMask, MakeSortKeys, SearchSorted, ExpandRuns, OrderShortRows>
      step;
};

}  // namespace pumice::detail
