#pragma once

#include <utility>

#include <pumice/tensor.hpp>

#include "core/jobs/primitives.hpp"
#include "kernels/launch.hpp"
#include "kernels/primitives/chunks.hpp"

namespace pumice::detail::PUMICE_TARGET {

/// One counting pass. Each chunk counts in a row of its own, so threads share no cache line, and
/// the counts are scanned digit by digit, which is the order of the output.
template <class Key>
struct RadixPass {
  Chunks chunks;
  int shift;
  int digits;
  const Key* keys;
  const std::int32_t* values;
  Key* next_keys;
  std::int32_t* next_values;
  std::int32_t* by_chunk;  ///< [chunks, digits]
  std::int32_t* by_digit;  ///< [digits, chunks]

  PUMICE_HD int digit(Key key) const { return static_cast<int>(key >> shift) & (digits - 1); }
};

template <class Key>
struct CountDigits : RadixPass<Key> {
  PUMICE_HD void operator()(std::int64_t chunk) const {
    const RadixPass<Key> pass = *this;
    std::int32_t* counts = pass.by_chunk + chunk * pass.digits;
    for (int digit = 0; digit < pass.digits; ++digit) counts[digit] = 0;
    for (std::int64_t i = pass.chunks.begin(chunk); i < pass.chunks.end(chunk); ++i) {
      ++counts[pass.digit(pass.keys[i])];
    }
    for (int digit = 0; digit < pass.digits; ++digit) {
      pass.by_digit[digit * pass.chunks.count + chunk] = counts[digit];
    }
  }
};

template <class Key>
struct ScatterByDigit : RadixPass<Key> {
  PUMICE_HD void operator()(std::int64_t chunk) const {
    const RadixPass<Key> pass = *this;
    std::int32_t* next = pass.by_chunk + chunk * pass.digits;
    for (int digit = 0; digit < pass.digits; ++digit) {
      next[digit] = pass.by_digit[digit * pass.chunks.count + chunk] - next[digit];
    }
    for (std::int64_t i = pass.chunks.begin(chunk); i < pass.chunks.end(chunk); ++i) {
      const Key key = pass.keys[i];
      const std::int32_t position = next[pass.digit(key)]++;
      pass.next_keys[position] = key;
      pass.next_values[position] = pass.values[i];
    }
  }
};

template <class Key>
void sort_keys_in_chunks(const Stream& stream, const SortPairsJob& job) {
  const Chunks chunks = split_into_chunks(stream, job.count);
  constexpr int widest_digit = 11;
  // An odd number of passes ends in the output arrays.
  const int passes = ceil_div(job.bits, widest_digit) | 1;
  const int digit_bits = ceil_div(job.bits, passes);
  const Tensor counts = empty({2, chunks.count << digit_bits}, DType::int32, stream.device());

  auto* keys = static_cast<Key*>(job.keys);
  auto* next_keys = static_cast<Key*>(job.sorted_keys);
  std::int32_t* values = job.values;
  std::int32_t* next_values = job.sorted_values;
  for (int index = 0; index < passes; ++index) {
    const int shift = index * job.bits / passes;
    const int digits = 1 << ((index + 1) * job.bits / passes - shift);
    auto* by_chunk = counts.data<std::int32_t>();
    std::int32_t* by_digit = by_chunk + counts.shape(1);
    const RadixPass<Key> pass{chunks,    shift,       digits,   keys,    values,
                              next_keys, next_values, by_chunk, by_digit};
    launch(stream, chunks.count, CountDigits<Key>{pass}, 4 * chunks.size);
    run(stream, PrefixSumJob{by_digit, chunks.count * digits});
    launch(stream, chunks.count, ScatterByDigit<Key>{pass}, 8 * chunks.size);
    std::swap(keys, next_keys);
    std::swap(values, next_values);
  }
}

inline void sort_in_chunks(const Stream& stream, const SortPairsJob& job) {
  if (job.count == 0) return;
  if (job.key_bytes == 4) {
    sort_keys_in_chunks<std::uint32_t>(stream, job);
  } else {
    sort_keys_in_chunks<std::uint64_t>(stream, job);
  }
}

}  // namespace pumice::detail::PUMICE_TARGET
