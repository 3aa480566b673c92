#pragma once

// Finds a map's new rows without sorting: proposals set bits in a box, and a site's row is the
// number of set bits before its own.

#include "kernels/bits.hpp"
#include "kernels/geometry/maps.hpp"

namespace pumice::detail {

/// A bit for each cell of a box, in the cells' sorted order.
struct SiteBitmap {
  static constexpr int word_bits = 32;
  /// The bits of one group fill a sector of a GPU's cache.
  static constexpr int group_words = 8;
  static constexpr int group_bits = group_words * word_bits;

  std::int32_t low[max_columns];
  std::uint32_t weight[max_columns];
  std::uint32_t* words;
  /// For each group, its set bits. A prefix sum then adds those of the groups before it.
  std::int32_t* counts;

  PUMICE_HD std::uint32_t bit_of(const Cell& cell) const {
    std::uint32_t bit = 0;
    for (int c = 0; c < max_columns; ++c) {
      bit += weight[c] * (static_cast<std::uint32_t>(cell.column[c]) - low[c]);
    }
    return bit;
  }

  PUMICE_HD void set(std::uint32_t bit) const {
    std::uint32_t* word = words + bit / word_bits;
    const std::uint32_t mask = 1U << bit % word_bits;
    if ((kernel::atomic_load(word) & mask) != 0) return;
    if ((kernel::atomic_or(word, mask) & mask) == 0)
      kernel::atomic_add(counts + bit / group_bits, 1);
  }

  /// Call after the prefix sum.
  PUMICE_HD std::int32_t set_before(std::uint32_t bit) const {
    const std::uint32_t group = bit / group_bits;
    const std::uint32_t own = bit / word_bits;
    std::int32_t count = counts[group] - count_bits(words[own] >> bit % word_bits);
    for (int i = 1; i < group_words; ++i) {
      const std::uint32_t later = group * group_words + i;
      count -= later > own ? count_bits(words[later]) : 0;
    }
    return count;
  }
};

/// Item: one of an input row's proposals.
struct MarkSites {
  static constexpr int cost = 30;
  Proposer proposer;
  SiteBitmap sites;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Proposal proposal = proposer.propose(item);
    if (proposal.exists()) sites.set(sites.bit_of(proposal.site));
  }
};

/// Item: the same. Every proposal of a site writes the same cell.
struct LinkSites {
  static constexpr int cost = 60;
  Proposer proposer;
  SiteBitmap sites;
  CellArray outputs;
  /// Its entries may be null.
  MapTable table;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Proposal proposal = proposer.propose(item);
    if (!proposal.exists()) return;
    const std::int32_t output = sites.set_before(sites.bit_of(proposal.site));
    outputs.store(output, proposal.site);
    if (table.entries != nullptr) table.offer(proposal.tap, output, proposal.input);
  }
};

}  // namespace pumice::detail
