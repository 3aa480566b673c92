#include "sparse/edge_list.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <pumice/sparse/voxelize.hpp>
#include <pumice/views.hpp>

#include "core/threads.hpp"
#include "kernels/geometry/job.hpp"
#include "ops/positions.hpp"

namespace pumice::detail {
namespace {

/// A counting sort, for the host. Each thread has a run of the edges, and a count for each source.
template <class Index>
Inversion invert_by_counting(const EdgeList& list, const Index* index, ListFindings* findings) {
  const std::int64_t edges = list.index.size();
  const std::int64_t sources = list.sources;
  constexpr std::int64_t least_run = 1 << 14;
  const auto runs =
      static_cast<int>(std::clamp<std::int64_t>(edges / (sources + least_run), 1, num_threads()));
  const Tensor counts = zeros({runs, sources + 1}, DType::int32);
  const RowArray<std::int32_t> next{counts.data<std::int32_t>(), sources + 1};
  const auto key_of = [=](std::int64_t e) -> std::int64_t {
    return std::min<std::uint64_t>(static_cast<std::int64_t>(index[e]), sources);
  };
  for_each_task(runs, runs, [=](std::int64_t run, int /*slot*/) {
    for (std::int64_t e = edges * run / runs, end = edges * (run + 1) / runs; e < end; ++e) {
      const std::int64_t key = key_of(e);
      if (key == sources && findings != nullptr) ListFindings::note(findings->bad_index, e);
      ++next[run][key];
    }
  });

  Inversion inversion{empty({edges}, DType::int32), empty({edges}, DType::int32),
                      empty({sources + 1}, DType::int64)};
  auto* starts = inversion.splits.data<std::int64_t>();
  std::int32_t total = 0;
  for (std::int64_t key = 0; key <= sources; ++key) {
    starts[key] = total;
    for (int run = 0; run < runs; ++run) total += std::exchange(next[run][key], total);
  }

  const auto* splits = list.splits.data<std::int64_t>();
  const std::int64_t rows = list.rows();
  auto* order = inversion.order.data<std::int32_t>();
  auto* owners = inversion.owners.data<std::int32_t>();
  for_each_task(runs, runs, [=](std::int64_t run, int /*slot*/) {
    std::int64_t e = edges * run / runs;
    std::int64_t row = count_below(splits, rows, e + 1) - 1;
    for (const std::int64_t end = edges * (run + 1) / runs; e < end; ++e) {
      while (row + 1 < rows && splits[row + 1] <= e) ++row;
      const std::int32_t position = next[run][key_of(e)]++;
      order[position] = static_cast<std::int32_t>(e);
      owners[position] = static_cast<std::int32_t>(row);
    }
  });
  return inversion;
}

}  // namespace

DeviceFindings::DeviceFindings(const Stream& stream)
    : words_(blank_table(stream, 1, sizeof(ListFindings) / sizeof(std::int32_t))) {}

ListFindings DeviceFindings::read(const Stream& stream) const {
  ListFindings found{};
  backend_of(stream).download(stream, &found, words(), sizeof(found));
  return found;
}

LinkedRows link_rows(const Stream& stream, const ListRows& rows, std::int64_t count,
                     std::int64_t edges, ListFindings* findings) {
  LinkedRows linked{blank_table(stream, rows.taps, count),
                    empty({edges, 2}, DType::int32, stream.device())};
  for_each_item(stream, count,
                LinkEdges{rows, map_table(linked.entries),
                          static_cast<EdgeLink*>(linked.links.data()), findings});
  return linked;
}

// Unlike gather_rows, this takes int32 positions as they are, which saves a pass and 8 bytes for
// each edge.
Tensor in_order(const Tensor& values, const Tensor& order) {
  if (values.size() == 0) return values;
  return reshape(sparse::devoxelize(reshape(values, {order.size(), -1}), order), values.shape());
}

Inversion invert(const Stream& stream, const EdgeList& list, ListFindings* findings) {
  const Device device = stream.device();
  if (device.is_host()) {
    const IntegerArray index = list.from_row(0).index;
    return index.dtype.with_typed(
        index.values, [&](const auto* typed) { return invert_by_counting(list, typed, findings); });
  }
  const std::int64_t edges = list.index.size();
  const Tensor keys = empty({edges}, DType::uint32, device);
  const Tensor unsorted = empty({edges}, DType::int32, device);
  const Tensor owners = empty({edges}, DType::int32, device);
  for_each_item(
      stream, edges,
      KeyEdgesBySource{list.from_row(0), list.rows(), keys.data<std::uint32_t>(),
                       unsorted.data<std::int32_t>(), owners.data<std::int32_t>(), findings});

  const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(list.sources) | 1));
  const SortedPairs sorted = sort_pairs(keys, unsorted, bits);
  Inversion inversion{sorted.order, in_order(owners, sorted.order),
                      empty({list.sources + 1}, DType::int64, device)};
  for_each_item(
      stream, list.sources + 1,
      FindSplits{sorted.keys.data<std::uint32_t>(), edges, inversion.splits.data<std::int64_t>()});
  return inversion;
}

std::unique_ptr<TapTable> link_inverted(const Stream& stream, const EdgeList& list,
                                        const Tensor& weights) {
  const Inversion inversion = invert(stream, list, nullptr);
  const EdgeList inverted{inversion.owners, in_order(list.tap, inversion.order), inversion.splits,
                          list.rows(), list.window};
  const DeviceFindings unread(stream);
  const LinkedRows linked =
      link_rows(stream, inverted.from_row(0), inverted.rows(), list.index.size(), unread.words());
  return std::make_unique<TapTable>(stream, linked.entries, inverted.sources, list.window,
                                    linked.links, in_order(weights, inversion.order));
}

}  // namespace pumice::detail
