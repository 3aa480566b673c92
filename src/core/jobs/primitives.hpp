#pragma once

#include <cstdint>

namespace pumice::detail {

/// A stable, ascending sort of unsigned keys by their low `bits` bits, carrying a value with each.
/// The inputs are overwritten, and must not alias the outputs.
struct SortPairsJob {
  void* keys;
  std::int32_t* values;
  void* sorted_keys;
  std::int32_t* sorted_values;
  std::int32_t count;
  int key_bytes;  ///< 4 or 8.
  int bits;
};

/// Replaces each value with the sum of those up to and including it.
struct PrefixSumJob {
  std::int32_t* values;
  std::int64_t count;
};

}  // namespace pumice::detail
