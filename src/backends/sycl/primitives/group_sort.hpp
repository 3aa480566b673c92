#pragma once

// A radix sort for GPUs. For each digit of the keys, one launch counts it in every tile of pairs,
// one sums those counts along the tiles, and one moves the pairs.

#include <utility>

#include <pumice/tensor.hpp>

#include "backends/sycl/tiles/launch.hpp"
#include "core/integer_math.hpp"
#include "core/jobs/primitives.hpp"

namespace pumice::detail::sycl_target {

struct DigitCounts {
  static constexpr int most_bits = 9;
  static constexpr int most_digits = 1 << most_bits;
  static constexpr int items = 256;
  static constexpr int item_pairs = 8;
  static constexpr int tile_pairs = items * item_pairs;

  int tiles;
  /// [digits, tiles]: the pairs in a tile, and after the second launch those before it.
  std::int32_t* in_tiles;
  std::int32_t* totals;  ///< [digits]
};

template <class Key>
struct SortPass : DigitCounts {
  const Key* keys;
  const std::int32_t* values;
  Key* next_keys;
  std::int32_t* next_values;
  std::uint32_t count;
  int shift;
  int digits;

  PUMICE_IN_KERNEL int digit(Key key) const {
    return static_cast<int>(key >> shift) & (digits - 1);
  }
  PUMICE_IN_KERNEL std::int32_t& in_tile(int digit, std::size_t tile) const {
    return in_tiles[static_cast<std::size_t>(digit) * tiles + tile];
  }
};

using LocalAtomic =
    sycl::atomic_ref<std::uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                     sycl::access::address_space::local_space>;

template <class Key>
struct CountTile {
  static constexpr int items = DigitCounts::items;
  struct Local {
    std::uint32_t counts[DigitCounts::most_digits];
  };

  const SortPass<Key>& pass;
  sycl::nd_item<1> item;

  PUMICE_IN_KERNEL void run(Local& local) const {
    const auto id = static_cast<int>(item.get_local_id(0));
    const auto first = static_cast<std::uint32_t>(item.get_group(0)) * DigitCounts::tile_pairs + id;
    Key keys[DigitCounts::item_pairs];
#pragma unroll
    for (int i = 0; i < DigitCounts::item_pairs; ++i)
      keys[i] = pass.keys[lesser(first + i * items, pass.count - 1)];
    for (int digit = id; digit < pass.digits; digit += items) local.counts[digit] = 0;
    sycl::group_barrier(item.get_group());
#pragma unroll
    for (int i = 0; i < DigitCounts::item_pairs; ++i) {
      if (first + i * items < pass.count)
        LocalAtomic(local.counts[pass.digit(keys[i])]).fetch_add(1);
    }
    sycl::group_barrier(item.get_group());
    for (int digit = id; digit < pass.digits; digit += items) {
      pass.in_tile(digit, item.get_group(0)) = static_cast<std::int32_t>(local.counts[digit]);
    }
  }
};

/// A group for each digit.
struct SumAlongTiles {
  static constexpr int items = DigitCounts::items;
  struct Local {};

  const DigitCounts& counts;
  sycl::nd_item<1> item;

  PUMICE_IN_KERNEL void run(Local& /*local*/) const {
    std::int32_t* row = counts.in_tiles + item.get_group(0) * counts.tiles;
    const int share = ceil_div(counts.tiles, items);
    const int first = static_cast<int>(item.get_local_id(0)) * share;
    const int end = lesser(first + share, counts.tiles);
    std::int32_t sum = 0;
    for (int tile = first; tile < end; ++tile) sum += row[tile];
    sum = sycl::exclusive_scan_over_group(item.get_group(), sum, sycl::plus<>());
    for (int tile = first; tile < end; ++tile) sum += std::exchange(row[tile], sum);
    if (item.get_local_id(0) == items - 1) counts.totals[item.get_group(0)] = sum;
  }
};

/// Each 32 items take a stretch of the tile, 32 pairs at a time, so equal digits keep their order.
template <class Key>
struct MoveTile {
  static constexpr int items = DigitCounts::items;
  static constexpr int pairs = DigitCounts::item_pairs;
  static constexpr int lanes = 32;
  static constexpr int teams = items / lanes;
  static constexpr int item_digits = DigitCounts::most_digits / items;
  struct Local {
    /// A bit for each item whose present pair has the digit.
    std::uint32_t peers[teams][DigitCounts::most_digits];
    /// The team's pairs so far, and in the end their first place in the output.
    std::uint32_t places[teams][DigitCounts::most_digits];
  };

  const SortPass<Key>& pass;
  sycl::nd_item<1> item;

  PUMICE_IN_KERNEL void run(Local& local) const {
    const auto id = static_cast<unsigned>(item.get_local_id(0));
    const unsigned team = id / lanes;
    const auto first = static_cast<std::uint32_t>(item.get_group(0)) * DigitCounts::tile_pairs +
                       team * lanes * pairs + id % lanes;
    const auto holds = [&](int i) { return first + i * lanes < pass.count; };
    Key keys[pairs];
    std::int32_t values[pairs];
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      keys[i] = pass.keys[lesser(first + i * lanes, pass.count - 1)];
      values[i] = pass.values[lesser(first + i * lanes, pass.count - 1)];
    }
    std::uint32_t starts[item_digits];
    find_starts(starts, id);
#pragma unroll
    for (int digit = 0; digit < DigitCounts::most_digits; digit += lanes) {
      local.peers[team][digit + id % lanes] = local.places[team][digit + id % lanes] = 0;
    }
    std::uint32_t ranks[pairs];
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      const int digit = pass.digit(keys[i]);
      ranks[i] =
          rank(local.peers[team][digit], local.places[team][digit], 1U << id % lanes, holds(i));
    }
    sycl::group_barrier(item.get_group());
#pragma unroll
    for (int i = 0; i < teams * item_digits; ++i) {
      std::uint32_t& start = starts[i % item_digits];
      start +=
          std::exchange(local.places[i / item_digits][id * item_digits + i % item_digits], start);
    }
    sycl::group_barrier(item.get_group());
#pragma unroll
    for (int i = 0; i < pairs; ++i) {
      if (!holds(i)) continue;
      const std::uint32_t place = local.places[team][pass.digit(keys[i])] + ranks[i];
      pass.next_keys[place] = keys[i];
      pass.next_values[place] = values[i];
    }
  }

  /// Where this tile's pairs with each of the item's digits go.
  PUMICE_IN_KERNEL void find_starts(std::uint32_t (&starts)[item_digits], unsigned id) const {
    std::uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < item_digits; ++i) {
      const auto digit = static_cast<int>(id * item_digits + i);
      starts[i] = digit < pass.digits ? sum + pass.in_tile(digit, item.get_group(0)) : 0;
      sum += digit < pass.digits ? pass.totals[digit] : 0;
    }
    sum = sycl::exclusive_scan_over_group(item.get_group(), sum, sycl::plus<>());
#pragma unroll
    for (std::uint32_t& start : starts) start += sum;
  }

  /// How many of the team's pairs so far have the item's digit.
  PUMICE_IN_KERNEL std::uint32_t rank(std::uint32_t& peers, std::uint32_t& seen,
                                      std::uint32_t own_bit, bool is_present) const {
    sycl::group_barrier(item.get_group());
    if (is_present) LocalAtomic(peers).fetch_or(own_bit);
    sycl::group_barrier(item.get_group());
    const std::uint32_t alike = peers;
    const std::uint32_t earlier = seen;
    const std::uint32_t ahead = sycl::popcount(alike & (own_bit - 1));
    sycl::group_barrier(item.get_group());
    if (is_present && ahead == 0) {
      peers = 0;
      seen = earlier + sycl::popcount(alike);
    }
    return earlier + ahead;
  }
};

template <class Key>
void sort_in_groups(const Stream& stream, const SortPairsJob& job) {
  const int passes = greater(ceil_div(job.bits, DigitCounts::most_bits), 1);
  const auto tiles = static_cast<int>(ceil_div(std::int64_t{job.count}, DigitCounts::tile_pairs));
  const Tensor counts = empty({tiles + 1, DigitCounts::most_digits}, DType::int32, stream.device());
  auto* totals = counts.data<std::int32_t>();
  // The last pass must write the output, so with an even number the first writes spare arrays.
  const std::int64_t spares = passes % 2 == 0 ? job.count : 0;
  const Tensor spare_keys = empty({spares}, dtype_of<Key>(), stream.device());
  const Tensor spare_values = empty({spares}, DType::int32, stream.device());

  SortPass<Key> pass{{tiles, totals + DigitCounts::most_digits, totals},
                     static_cast<const Key*>(job.keys),
                     job.values,
                     nullptr,
                     nullptr,
                     static_cast<std::uint32_t>(job.count),
                     0,
                     0};
  for (int index = 0; index < passes; ++index) {
    const bool writes_output = (passes - index) % 2 == 1;
    pass.next_keys = static_cast<Key*>(writes_output ? job.sorted_keys
                                       : index == 0  ? spare_keys.data()
                                                     : job.keys);
    pass.next_values = writes_output ? job.sorted_values
                       : index == 0  ? spare_values.data<std::int32_t>()
                                     : job.values;
    pass.shift = index * job.bits / passes;
    pass.digits = 1 << ((index + 1) * job.bits / passes - pass.shift);
    launch_tiles<CountTile<Key>>(stream, tiles, pass);
    launch_tiles<SumAlongTiles, DigitCounts>(stream, pass.digits, pass);
    launch_tiles<MoveTile<Key>>(stream, tiles, pass);
    pass.keys = pass.next_keys;
    pass.values = pass.next_values;
  }
}

}  // namespace pumice::detail::sycl_target
