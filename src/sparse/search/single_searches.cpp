// The searches that build a tree, and use it once.

#include <algorithm>

#include <pumice/ops/creation.hpp>
#include <pumice/ops/elementwise.hpp>
#include <pumice/ops/indexing.hpp>
#include <pumice/ops/reductions.hpp>
#include <pumice/sparse/neighbor_search.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/search/job.hpp"
#include "sparse/search/tree_search.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

constexpr int max_kernel_size = 16;

template <class Real>
void assign_taps(const TreeSearch& search, const Tensor& points, const SearchOptions& options,
                 const Neighbors& list) {
  run_search_kernel(
      search.stream(), search.queries().count(),
      AssignTaps<Real>{row_array<const Real>(points),
                       row_array<const Real>(search.queries().positions),
                       list.row_splits.data<std::int64_t>(), list.index.data<std::int32_t>(),
                       options.kernel_size, static_cast<Real>(options.voxel_size),
                       list.kernel_index.data<std::int32_t>()});
}

/// Checks the options, and adds the taps to what `find(search, tree)` gives.
template <class Find>
FoundNeighbors search_once(std::string_view op, const Tensor& points, const Tensor& queries,
                           const SearchRadius& radius, const SearchOptions& options,
                           const Find& find) {
  op_stream(op, points, queries);
  SearchCloud cloud(op, "points", points, options.points_row_splits);
  if (options.points_row_splits.size() != options.queries_row_splits.size()) {
    fail(ErrorKind::value, op, ": got ", options.points_row_splits.size(),
         " row splits for the points and ", options.queries_row_splits.size(),
         " for the queries; they must have the same batches");
  }
  if (options.kernel_size < 0 || options.kernel_size > max_kernel_size) {
    fail(ErrorKind::value, op, ": the kernel size is ", options.kernel_size, "; expected up to ",
         max_kernel_size);
  }
  if (options.kernel_size > 0 && cloud.dims() != 3) {
    fail(ErrorKind::value, op, ": got points of shape ", points.shape(), "; taps need [count, 3]");
  }
  checked_length(op, "voxel size", options.voxel_size, points.dtype());

  const PointTree tree(std::move(cloud));
  const TreeSearch search(op, tree, queries,
                          {options.metric, options.ignore_query_point, options.queries_row_splits},
                          radius);
  FoundNeighbors found = find(search, tree);
  if (options.kernel_size > 0) {
    Neighbors& list = found.neighbors;
    list.kernel_index = empty(list.index.shape(), DType::int32, points.device());
    const auto assign = points.dtype() == DType::float32 ? assign_taps<float> : assign_taps<double>;
    assign(search, tree.cloud().positions, options, list);
  }
  return found;
}

/// Without the padding. Waits.
FoundNeighbors as_list(const NearestNeighbors& nearest, bool keeps_distances) {
  const Device device = nearest.index.device();
  const Tensor splits = cumsum(concatenate({zeros({1}, DType::int32, device), nearest.counts}));
  Tensor index = reshape(nearest.index, {-1});
  Tensor distances = keeps_distances ? reshape(nearest.distances, {-1})
                                     : empty({0}, nearest.distances.dtype(), device);
  if (select(splits, 0, -1).item<std::int64_t>() < index.size()) {
    const Tensor found = nonzero(greater_equal(index, 0)).front();
    index = take(index, found, 0);
    if (keeps_distances) distances = take(distances, found, 0);
  }
  return {{index, empty({0}, DType::int32, device), splits}, distances};
}

/// For clouds of one size, [batches, count, dimensions]. Indices count from their batch's start.
NearestNeighbors nearest_in_batches(std::string_view op, const Tensor& points,
                                    const Tensor& queries, std::int64_t k,
                                    const SearchRadius& radius, bool ranks_by_index) {
  const Device device = op_stream(op, points, queries).device();
  if (points.ndim() != 3 || queries.ndim() != 3 || points.shape(0) != queries.shape(0)) {
    fail(ErrorKind::value, op, ": got points of shape ", points.shape(), " and queries of shape ",
         queries.shape(), "; expected [batches, count, dimensions] for both");
  }
  const std::int64_t batches = points.shape(0);
  const auto rows = [](const Tensor& cloud) {
    return reshape(cloud, {cloud.shape(0) * cloud.shape(1), cloud.shape(2)});
  };
  const auto splits = [&](const Tensor& cloud) {
    return multiply(arange(0, batches + 1), cloud.shape(1));
  };
  const PointTree tree(SearchCloud(op, "points", rows(points), splits(points)));
  const NearestNeighbors found =
      TreeSearch(op, tree, rows(queries), {.row_splits = splits(queries)}, radius)
          .nearest(k, ranks_by_index);
  const Shape shape{batches, queries.shape(1), k};
  const Tensor starts = multiply(arange(0, batches, 1, DType::int32, device), points.shape(1));
  return {subtract(reshape(found.index, shape), reshape(starts, {batches, 1, 1})),
          reshape(found.distances, shape),
          {}};
}

}  // namespace

FoundNeighbors fixed_radius_search(const Tensor& points, const Tensor& queries, double radius,
                                   const SearchOptions& options) {
  constexpr std::string_view op = "fixed_radius_search";
  return search_once(op, points, queries, {checked_length(op, "radius", radius, points.dtype())},
                     options, [&](const TreeSearch& search, const PointTree& /*tree*/) {
                       return search.within({.return_distances = options.return_distances});
                     });
}

FoundNeighbors radius_search(const Tensor& points, const Tensor& queries, const Tensor& radii,
                             const SearchOptions& options, bool normalize_distances) {
  return search_once("radius_search", points, queries, {.each = &radii}, options,
                     [&](const TreeSearch& search, const PointTree& /*tree*/) {
                       return search.within({options.return_distances, normalize_distances});
                     });
}

FoundNeighbors knn_search(const Tensor& points, const Tensor& queries, std::int64_t k,
                          const SearchOptions& options) {
  return search_once("knn_search", points, queries, {}, options,
                     [&](const TreeSearch& search, const PointTree& tree) {
                       const auto most = std::max<std::int64_t>(tree.cloud().largest_batch, 1);
                       return as_list(search.nearest(std::min(k, most)), options.return_distances);
                     });
}

Tensor ball_query(const Tensor& points, const Tensor& centers, double radius,
                  std::int64_t samples) {
  constexpr std::string_view op = "ball_query";
  const SearchRadius ball{.for_all = checked_length(op, "radius", radius, points.dtype()),
                          .is_open = true};
  const Tensor index = nearest_in_batches(op, points, centers, samples, ball, true).index;
  return where(less(index, 0), maximum(slice(index, 2, 0, 1), 0), index);
}

std::pair<Tensor, Tensor> three_nn(const Tensor& queries, const Tensor& points) {
  const NearestNeighbors found = nearest_in_batches("three_nn", points, queries, 3, {}, false);
  return {found.distances, maximum(found.index, 0)};
}

}  // namespace pumice::sparse
