// A row has few edges and most entries are absent, so the portable loops would spend their time on
// branches that cannot be predicted.

#include "backends/cpu/geometry/list_links.hpp"

#include <algorithm>
#include <bit>

#include "backends/cpu/vector_loops.hpp"

namespace pumice::detail::cpu_target {
namespace {

/// A cache line of each tap's entries.
constexpr int block_rows = 16;
constexpr int most_block_edges = 512;
constexpr int mask_entries = 64;

/// In one loop over all the edges of the rows from `begin` to `end`.
void link_block(const LinkEdges& job, std::int64_t begin, std::int64_t end) {
  const std::int64_t* splits = job.list.splits + job.list.first_row;
  const std::int64_t first = splits[begin];
  constexpr int usual_edges = 16;
  std::uint8_t row_of_edge[most_block_edges + usual_edges];
  for (std::int64_t row = begin; row < end; ++row) {
    std::uint8_t* rows = row_of_edge + (splits[row] - first);
    const std::int64_t edges = splits[row + 1] - splits[row];
    std::fill_n(rows, usual_edges, row - begin);
    if (edges > usual_edges) std::fill_n(rows, edges, row - begin);
  }
  for (std::int64_t e = splits[end] - 1; e >= first; --e) {
    const std::int64_t source = job.list.index[e];
    const std::int64_t tap = job.list.tap[e];
    const bool has_source = source >= 0 && source < job.list.sources;
    if (!has_source || tap < 0 || tap >= job.list.taps) {
      ListFindings::note(has_source ? job.findings->bad_tap : job.findings->bad_index, e);
      continue;
    }
    std::int32_t& head = job.table.at(static_cast<int>(tap), begin + row_of_edge[e - first]);
    if (head >= 0) ListFindings::note(job.findings->repeated_tap, 0);
    job.links[e] = {static_cast<std::int32_t>(source), head};
    head = static_cast<std::int32_t>(e);
  }
}

}  // namespace

void link_edges(const LinkEdges* given, std::int64_t begin, std::int64_t end) {
  constexpr int most_prefetched_taps = 64;
  const LinkEdges job = *given;
  if (!job.list.is_usable()) return;
  const std::int64_t* splits = job.list.splits + job.list.first_row;
  for (; begin < end; begin += block_rows) {
    const std::int64_t stop = std::min(end, begin + block_rows);
    // The processor does not follow as many streams as there are taps.
    for (int tap = 0;
         stop + block_rows < end && tap < std::min(job.list.taps, most_prefetched_taps); ++tap) {
      __builtin_prefetch(&job.table.at(tap, stop + block_rows), 1);
    }
    if (splits[stop] - splits[begin] <= most_block_edges) {
      link_block(job, begin, stop);
    } else {
      for (std::int64_t row = begin; row < stop; ++row) job(row);
    }
  }
}

void unlink_entries(const UnlinkEntries* job, std::int64_t begin, std::int64_t end) {
  const EdgeLink* links = job->links;
  const auto absent = visit_simd([]<class S>() { return &S::negative_bits; });
  for (; begin + mask_entries <= end; begin += mask_entries) {
    std::int32_t* entries = job->entries + begin;
    for (std::uint64_t mask = ~absent(entries); mask != 0; mask &= mask - 1) {
      std::int32_t& entry = entries[std::countr_zero(mask)];
      entry = links[entry].source;
    }
  }
  for (; begin < end; ++begin) (*job)(begin);
}

}  // namespace pumice::detail::cpu_target
