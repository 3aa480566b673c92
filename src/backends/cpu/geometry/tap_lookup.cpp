// Looks up one tap for a block of rows at a time. Each round reads a slot for every row that is
// still searching, and sorts the rows into lists without a branch, so that the reads overlap.

#include "backends/cpu/geometry/tap_lookup.hpp"

#include <algorithm>

#include <pumice/device.hpp>

#include "backends/cpu/vector_loops.hpp"
#include "core/threads.hpp"

namespace pumice::detail::cpu_target {
namespace {

constexpr int block_rows = 256;

Cell moved(Cell cell, const Cell& offset) {
  for (int c = 0; c < max_columns; ++c) {
    cell.column[c] = static_cast<std::int32_t>(static_cast<std::uint32_t>(cell.column[c]) +
                                               static_cast<std::uint32_t>(offset.column[c]));
  }
  return cell;
}

class BlockLookup {
 public:
  BlockLookup(const LookUpTaps& job, std::int64_t first_row)
      : job_(job),
        first_row_(static_cast<std::int32_t>(first_row)),
        rows_(static_cast<int>(std::min<std::int64_t>(block_rows, job.table.rows - first_row))) {
    for (int i = 0; i < rows_; ++i) {
      Cell corner = job.coarse.load(first_row + i);
      for (int a = 0; a < max_grid_dims; ++a) {
        corner.column[a + 1] = static_cast<std::int32_t>(
            static_cast<std::uint32_t>(corner.column[a + 1]) * job.window.axis[a].stride);
      }
      corners_[i] = corner;
      hashes_[i] = static_cast<std::uint32_t>(corner.hash());
    }
  }

  void run() {
    const int taps = job_.mirror ? job_.centre + 1 : job_.window.taps();
    for (int line = 0; line * job_.window.taps_per_line() < taps; ++line) {
      const int plane = line / job_.window.axis[1].size;
      job_.window.for_each_tap(Cell{}, plane, line, [&](int tap, const Cell& offset) {
        if (tap >= taps) return;
        std::int32_t* entries = &job_.table.at(tap, first_row_);
        for (int i = 0; i < rows_; ++i) entries[i] = tap == job_.centre ? first_row_ + i : -1;
        if (tap != job_.centre) link(tap, offset, find_candidates(offset));
      });
    }
  }

 private:
  /// Lists the rows whose search meets its own tag, each with the row in that slot.
  int find_candidates(const Cell& offset) {
    const RowTable table = job_.fine.table;
    // A cell's hash is a weighted sum of its columns.
    const auto shift = static_cast<std::uint32_t>(offset.hash());
    for (int i = 0; i < rows_; ++i) {
      const RowTable::Probe probe = table.start(hashes_[i] + shift);
      slots_[i] = probe.slot;
      tags_[i] = probe.tag;
    }
    int searching = 0;
    for (int i = 0; i < rows_; ++i) {
      searchers_[searching] = i;
      searching += int{table.slots[slots_[i]] != RowTable::vacant};
    }
    int candidates = 0;
    while (searching > 0) {
      int kept = 0;
      for (int k = 0; k < searching; ++k) {
        const int i = searchers_[k];
        const std::uint32_t entry = table.slots[slots_[i]];
        const int taken = int{entry != RowTable::vacant};
        const int tagged = taken & int{table.has_tag(entry, {slots_[i], tags_[i]})};
        candidates_[candidates] = {i, static_cast<std::int32_t>(entry ^ tags_[i])};
        candidates += tagged;
        slots_[i] = table.next(slots_[i]);
        searchers_[kept] = i;
        kept += taken - tagged;
      }
      searching = kept;
    }
    return candidates;
  }

  void link(int tap, const Cell& offset, int candidates) const {
    const LookUpTaps job = job_;
    for (int k = 0; k < candidates; ++k) {
      auto [i, found] = candidates_[k];
      const Cell cell = moved(corners_[i], offset);
      if (!job.fine.cells.holds(found, cell)) found = job.fine.find(cell);
      job.table.at(tap, first_row_ + i) = found;
      if (job.mirror && found >= 0) job.table.at(2 * job.centre - tap, found) = first_row_ + i;
    }
  }

  struct Candidate {
    int row_in_block;
    std::int32_t found;
  };

  const LookUpTaps& job_;
  std::int32_t first_row_;
  int rows_;
  /// Each row's cell times the stride, to which a tap adds a fixed offset.
  Cell corners_[block_rows];
  std::uint32_t hashes_[block_rows];
  std::uint32_t slots_[block_rows];
  std::uint32_t tags_[block_rows];
  int searchers_[block_rows];
  Candidate candidates_[block_rows];
};

void look_up_rows(const LookUpTaps* job, std::int64_t begin, std::int64_t end) {
  for (std::int64_t row = begin; row < end; row += block_rows) BlockLookup(*job, row).run();
}

}  // namespace

void look_up_taps(const LookUpTaps& job) {
  constexpr int task_rows = 2 * block_rows;
  for_each_task(ceil_div(job.table.rows, task_rows), num_threads(),
                [&](std::int64_t task, int /*slot*/) {
                  vectorised<look_up_rows>()(&job, task * task_rows,
                                             std::min(job.table.rows, (task + 1) * task_rows));
                });
}

}  // namespace pumice::detail::cpu_target
