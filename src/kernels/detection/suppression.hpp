#pragma once

// Greedy non-maximum suppression of many lists of boxes at once. A box is kept unless it overlaps
// an earlier one that is kept. That rule has one solution, so boxes can be settled in any order.

#include <cstdint>

#include <pumice/kernel/atomic.hpp>

#include "kernels/bits.hpp"
#include "kernels/detection/overlap.hpp"

namespace pumice::detail {

/// The limits on the boxes that are suppressed together.
struct BoxGroup {
  /// An IoU above this suppresses.
  float iou;
  /// The most boxes before and after suppression.
  std::int32_t most_candidates;
  std::int32_t most_boxes;
};

/// A list of boxes for each batch and group, best first. Each has `capacity` slots.
struct BoxLists {
  const BoxGroup* groups;
  int group_count;
  int capacity;
  std::int32_t* counts;   ///< [lists]
  Footprint* footprints;  ///< [lists, capacity]

  PUMICE_HD const BoxGroup& group_of(std::int64_t list) const { return groups[list % group_count]; }
};

/// What the kernels below share. A word has a bit for each of 32 boxes.
struct Suppression {
  static constexpr int word_boxes = 32;

  BoxLists lists;
  int words;
  /// [lists, words, capacity]: the earlier boxes that overlap each box too much.
  std::uint32_t* overlaps;
  /// [lists, words]: the boxes that are kept in the low half, and those settled in the high half.
  std::uint64_t* verdicts;
  /// [lists]: how many boxes each gives.
  std::int32_t* totals;

  PUMICE_HD static std::uint32_t kept(std::uint64_t word) {
    return static_cast<std::uint32_t>(word);
  }
  PUMICE_HD static std::uint32_t settled(std::uint64_t word) {
    return static_cast<std::uint32_t>(word >> word_boxes);
  }
  PUMICE_HD static std::uint32_t bit_of(int box) { return 1U << (box % word_boxes); }

  PUMICE_HD bool is_settled(std::int64_t list, int box) const {
    const std::uint64_t word = kernel::atomic_load(verdicts + list * words + box / word_boxes);
    return (settled(word) & bit_of(box)) != 0;
  }

  /// Does nothing if the verdict hangs on an earlier box that is still open.
  PUMICE_HD void try_to_settle(std::int64_t list, int box) const {
    std::uint32_t kept_rivals = 0;
    std::uint32_t open_rivals = 0;
    // With no branch in it, a GPU has many of this loop's loads under way at once.
    for (std::int64_t word = list * words; word <= list * words + box / word_boxes; ++word) {
      const std::uint32_t rivals = overlaps[word * lists.capacity + box];
      const std::uint64_t verdict = kernel::atomic_load(verdicts + word);
      kept_rivals |= rivals & kept(verdict);
      open_rivals |= rivals & ~settled(verdict);
    }
    if (kept_rivals == 0 && open_rivals != 0) return;
    const std::uint64_t bit = bit_of(box);
    kernel::atomic_or(verdicts + list * words + box / word_boxes,
                      bit << word_boxes | (kept_rivals == 0 ? bit : 0));
  }
};

/// Item: an element of `overlaps`. Also clears the verdicts.
struct MarkOverlaps : Suppression {
  static constexpr int cost = 100;
  float margin;

  PUMICE_HD void operator()(std::int64_t item) const {
    // The host keeps the number of items below 2^31, and a GPU divides 32 bits much faster.
    const int list_word = static_cast<int>(item) / lists.capacity;
    const int box = static_cast<int>(item) % lists.capacity;
    const std::int64_t list = list_word / words;
    const int first = list_word % words * word_boxes;
    if (box == 0) verdicts[list_word] = 0;
    if (first > box || box >= lists.counts[list]) return;
    const Footprint* footprints = lists.footprints + list * lists.capacity;
    const Footprint own = footprints[box];
    const int earlier = lesser(box - first, int{word_boxes});
    // The cheap test goes first for all, so that a GPU's lanes then do the costly one together.
    std::uint32_t near = 0;
    for (int i = 0; i < earlier; ++i) {
      near |= may_overlap(footprints[first + i], own, margin) ? 1U << i : 0;
    }
    const float limit = lists.group_of(list).iou;
    std::uint32_t rivals = 0;
    for (; near != 0; near &= near - 1) {
      const int i = count_bits(~near & (near - 1));
      if (rotated_iou(footprints[first + i], own, margin) > limit) rivals |= 1U << i;
    }
    overlaps[item] = rivals;
  }
};

/// Item: a slot. On a GPU all run at once, and each try settles the next link of every chain of
/// overlaps. The tries are limited, since no item can count on another's running.
struct SettleBoxes : Suppression {
  static constexpr int cost = 200;
  int tries;

  PUMICE_HD void operator()(std::int64_t slot) const {
    const std::int64_t list = slot / lists.capacity;
    const auto box = static_cast<int>(slot % lists.capacity);
    if (box >= lists.counts[list]) return;
    // Reading its own verdict back keeps the store inside the loop, where other lanes wait for it.
    for (int i = 0; i < tries && !is_settled(list, box); ++i) try_to_settle(list, box);
  }
};

/// Item: a list. Settles, in order, any boxes that are still open, and finds the total.
struct FinishLists : Suppression {
  static constexpr int cost = 10000;

  PUMICE_HD void operator()(std::int64_t list) const {
    const int count = lists.counts[list];
    int kept_count = 0;
    int settled_count = 0;
    for (int word = 0; word < words; ++word) {
      kept_count += count_bits(kept(verdicts[list * words + word]));
      settled_count += count_bits(settled(verdicts[list * words + word]));
    }
    for (int box = 0; box < count && settled_count < count; ++box) {
      if (is_settled(list, box)) continue;
      try_to_settle(list, box);
      ++settled_count;
      const std::uint64_t word = kernel::atomic_load(verdicts + list * words + box / word_boxes);
      kept_count += (kept(word) & bit_of(box)) != 0 ? 1 : 0;
    }
    totals[list] = lesser(kept_count, lists.group_of(list).most_boxes);
  }
};

/// Item: a slot. Copies the row of a kept box to its place among those of all lists.
struct CollectKept : Suppression {
  static constexpr int cost = 20;
  RowArray<const float> rows;
  int columns;
  float* out;

  PUMICE_HD void operator()(std::int64_t slot) const {
    const std::int64_t list = slot / lists.capacity;
    const auto box = static_cast<int>(slot % lists.capacity);
    const std::uint64_t* own = verdicts + list * words;
    const std::uint32_t neighbours = kept(own[box / word_boxes]);
    if ((neighbours & bit_of(box)) == 0) return;
    std::int64_t place = count_bits(neighbours & (bit_of(box) - 1));
    for (int word = 0; word < box / word_boxes; ++word) place += count_bits(kept(own[word]));
    if (place >= totals[list]) return;
    for (std::int64_t earlier = 0; earlier < list; ++earlier) place += totals[earlier];
    for (int column = 0; column < columns; ++column) {
      out[place * columns + column] = rows[slot][column];
    }
  }
};

}  // namespace pumice::detail
