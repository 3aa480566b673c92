#include "sparse/search/point_tree.hpp"

#include <algorithm>
#include <string>

#include "core/jobs/primitives.hpp"
#include "core/op_stream.hpp"
#include "kernels/search/job.hpp"
#include "sparse/cells.hpp"
#include "sparse/checked_list.hpp"

namespace pumice::detail {
namespace {

constexpr std::int64_t max_dims = 1 << 16;
/// Each sort narrows the crowded cells by at least 10 bits. Any still crowded only cost time.
constexpr int most_sorts = 32;

template <class T>
Tensor array_of(std::int64_t count, Device device) {
  return empty({count, sizeof(T)}, DType::uint8, device);
}

struct SortedSlots {
  Tensor keys;
  /// Padded to whole leaves.
  Tensor order;
};

/// Sorts the batches, or else each cell of an `earlier` sort.
template <class Real>
SortedSlots sort_along_curve(const Stream& stream, const SearchCloud& cloud,
                             const SortedSlots* earlier = nullptr) {
  const Device device = stream.device();
  const std::int32_t count = cloud.count();
  SegmentedSlots<Real> slots{cloud.view<Real>(), count, nullptr, nullptr, nullptr};
  std::int64_t segments = cloud.batches;
  // Scans are surfaces, so this many cells hold about a point each, but for the densest places.
  int bits = bits_in(cloud.largest_batch) / 2 + 3;
  Tensor cells;
  if (earlier != nullptr) {
    cells = empty({count}, DType::int32, device);
    auto* marks = cells.data<std::int32_t>();
    run_search_kernel(stream, count, MarkNewKeys{earlier->keys.data<std::uint64_t>(), marks});
    submit(stream, PrefixSumJob{marks, count});
    slots.order = earlier->order.data<std::int32_t>();
    slots.segments = marks;
    segments = count;
    bits = 21;
  }
  const int segment_bits = bits_in(segments - 1);
  bits = std::min(bits, (64 - segment_bits) / tree_axes);

  const Tensor bounds = zeros({segments, sizeof(SegmentBounds<Real>)}, DType::uint8, device);
  slots.bounds = static_cast<SegmentBounds<Real>*>(bounds.data());
  run_search_kernel(stream, ceil_div(count, BoundSegments<Real>::run), BoundSegments<Real>{slots});

  const Tensor keys = empty({count}, DType::uint64, device);
  const Tensor indices = empty({count}, DType::int32, device);
  run_search_kernel(
      stream, count,
      MakeSlotKeys<Real>{slots, bits, keys.data<std::uint64_t>(), indices.data<std::int32_t>()});
  SortedSlots sorted{empty({count}, DType::uint64, device),
                     zeros({round_up(count, tree_width)}, DType::int32, device)};
  submit(stream, SortPairsJob{keys.data(), indices.data<std::int32_t>(), sorted.keys.data(),
                              sorted.order.data<std::int32_t>(), count, sizeof(std::uint64_t),
                              segment_bits + tree_axes * bits});
  return sorted;
}

}  // namespace

SearchCloud::SearchCloud(std::string_view op, const char* name, const Tensor& given,
                         const Tensor& row_splits) {
  if (given.dtype() != DType::float32 && given.dtype() != DType::float64) {
    fail(ErrorKind::type, op, ": got ", given.dtype(), " ", name, "; expected float32 or float64");
  }
  if (given.ndim() != 2 || given.shape(0) > max_rows || given.shape(1) < 1 ||
      given.shape(1) > max_dims) {
    fail(ErrorKind::value, op, ": got ", name, " of shape ", given.shape(),
         "; expected [count, dimensions], with up to ", max_rows, " in 1 to ", max_dims);
  }
  positions = with_dense_rows(given);
  largest_batch = count();
  if (row_splits.size() == 0) return;

  // They are few, so the host checks them.
  const std::string splits_name = std::string(name) + "_row_splits";
  const auto ends =
      split_list(op, splits_name.c_str(), current_stream(row_splits.device()), row_splits)
          .to_vector<std::int64_t>();
  if (ends.front() != 0 || ends.back() != count() || !std::ranges::is_sorted(ends)) {
    fail(ErrorKind::value, op, ": ", splits_name, " must start at 0, never decrease, and end at ",
         count());
  }
  batches = std::ssize(ends) - 1;
  if (batches <= 1) return;
  splits = Tensor::from_vector(ends, row_splits.shape(), given.device());
  largest_batch = 0;
  for (std::int64_t b = 0; b < batches; ++b) {
    largest_batch = std::max(largest_batch, ends[b + 1] - ends[b]);
  }
}

PointTree::PointTree(SearchCloud cloud) : cloud_(std::move(cloud)) {
  const Stream& stream = op_stream("", cloud_.positions);
  if (cloud_.positions.dtype() == DType::float32) {
    build<float>(stream);
  } else {
    build<double>(stream);
  }
}

template <class Real>
void PointTree::build(const Stream& stream) {
  const Device device = stream.device();
  const std::int32_t leaves = ceil_div(cloud_.count(), tree_width);
  for (std::int64_t room = tree_width; room < leaves; room *= tree_width) ++height_;
  coordinates_ =
      empty({leaves, std::max(cloud_.dims(), tree_axes), tree_width}, dtype_of<Real>(), device);
  nodes_ = array_of<TreeNode<Real>>(
      TreeView<Real>::nodes_above(height_ - 1) + ceil_div(leaves, tree_width), device);
  order_ = empty({0}, DType::int32, device);
  if (leaves == 0) return;

  // A wild point, or one dense place in a wide cloud, leaves many points in one cell of the curve.
  SortedSlots sorted = sort_along_curve<Real>(stream, cloud_);
  for (int sorts = 1;; ++sorts) {
    order_ = sorted.order;
    const Tensor is_crowded = zeros({1}, DType::int32, device);
    run_search_kernel(
        stream, order_.size(),
        FillLeaves<Real>{cloud_.view<Real>(), cloud_.count(), sorted.keys.data<std::uint64_t>(),
                         view<Real>(), is_crowded.data<std::int32_t>()});
    std::int32_t children = leaves;
    for (int depth = height_ - 1; depth >= 0; --depth) {
      run_search_kernel(stream, round_up(children, tree_width),
                        BoundChildren<Real>{view<Real>(), depth, children});
      children = ceil_div(children, tree_width);
    }
    if (is_crowded.item<std::int32_t>() == 0 || sorts == most_sorts) return;
    sorted = sort_along_curve<Real>(stream, cloud_, &sorted);
  }
}

void PointTree::record_use(const Stream& stream) const {
  for (const Tensor* part : {&order_, &coordinates_, &nodes_}) part->record_use(stream);
  if (cloud_.batches > 1) cloud_.splits.record_use(stream);
}

Tensor PointTree::order_of(const Stream& stream, const SearchCloud& queries) const {
  // Any order gives the same results, so it does no harm if these are not the tree's own points.
  if (queries.count() == cloud_.count() && queries.positions.data() == cloud_.positions.data()) {
    return order_;
  }
  if (queries.count() == 0) return order_;
  const bool is_single = queries.positions.dtype() == DType::float32;
  return (is_single ? sort_along_curve<float> : sort_along_curve<double>)(stream, queries, nullptr)
      .order;
}

}  // namespace pumice::detail
