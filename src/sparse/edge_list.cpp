#include "sparse/edge_list.hpp"

#include <bit>

#include <pumice/sparse/voxelize.hpp>
#include <pumice/views.hpp>

#include "kernels/geometry/job.hpp"
#include "ops/positions.hpp"

namespace pumice::detail {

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
