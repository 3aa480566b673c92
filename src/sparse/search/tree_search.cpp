#include "sparse/search/tree_search.hpp"

#include <cmath>

#include <pumice/ops/reductions.hpp>
#include <pumice/views.hpp>

#include "core/op_stream.hpp"
#include "kernels/search/job.hpp"
#include "sparse/cells.hpp"

namespace pumice::detail {

double checked_length(std::string_view op, const char* name, double length, DType dtype) {
  const auto is_normal = [&](double value) {
    return dtype == DType::float32 ? std::isnormal(static_cast<float>(value))
                                   : std::isnormal(value);
  };
  if (!is_normal(4 * length) || !is_normal(length) || length < 0) {
    fail(ErrorKind::value, op, ": the ", name, " is ", length, "; expected a positive ", dtype);
  }
  return length;
}

TreeSearch::TreeSearch(std::string_view op, const PointTree& tree, const Tensor& queries,
                       const sparse::QueryOptions& options, const SearchRadius& radius)
    : op_(op),
      tree_(tree),
      stream_(op_stream(op, tree.cloud().positions, queries)),
      queries_(op, "queries", queries, options.row_splits),
      options_(options),
      radius_(radius) {
  const SearchCloud& points = tree.cloud();
  if (queries.dtype() != points.positions.dtype()) {
    fail(ErrorKind::type, op, ": got ", queries.dtype(), " queries for ", points.positions.dtype(),
         " points; expected float32 for both, or float64 for both");
  }
  if (queries_.dims() != points.dims()) {
    fail(ErrorKind::value, op, ": got queries of shape ", queries.shape(), "; expected [count, ",
         points.dims(), "], like the points");
  }
  if (queries_.batches != points.batches) {
    fail(ErrorKind::value, op, ": the points are in ", points.batches,
         " batches and the queries in ", queries_.batches, "; they must have the same batches");
  }
  if (radius.each != nullptr) {
    use_on(op, stream_, *radius.each);
    check_tensor(op, "radii", *radius.each, {queries_.count()}, queries.dtype());
    radii_ = radius.each->contiguous();
  }
  tree.record_use(stream_);
  order_ = tree.order_of(stream_, queries_);
}

template <class Real>
TreeQueries<Real> TreeSearch::describe() const {
  return {tree_.view<Real>(),
          tree_.cloud().split_data(),
          tree_.cloud().count(),
          queries_.view<Real>(),
          order_.data<std::int32_t>(),
          static_cast<Norm>(options_.metric),
          options_.ignore_query_point,
          static_cast<const Real*>(radii_.data()),
          static_cast<Real>(radius_.for_all),
          radius_.is_open};
}

sparse::NearestNeighbors TreeSearch::nearest(std::int64_t k, bool ranks_by_index) const {
  if (k < 1 || k > max_rows / std::max(queries_.count(), 1)) {
    fail(ErrorKind::value, op_, ": asked for ", k, " neighbours of each of ", queries_.count(),
         " queries; expected at least 1, and up to ", max_rows, " in all");
  }
  const Device device = stream_.device();
  const DType dtype = queries_.positions.dtype();
  sparse::NearestNeighbors found{empty({queries_.count(), k}, DType::int32, device),
                                 empty({queries_.count(), k}, dtype, device),
                                 empty({queries_.count()}, DType::int32, device)};
  if (dtype == DType::float32) {
    find_nearest<float>(found, ranks_by_index);
  } else {
    find_nearest<double>(found, ranks_by_index);
  }
  return found;
}

template <class Real>
void TreeSearch::find_nearest(const sparse::NearestNeighbors& found, bool ranks_by_index) const {
  const auto k = static_cast<std::int32_t>(found.index.shape(1));
  const NearestSearch<Real> search{describe<Real>(),
                                   k,
                                   ranks_by_index,
                                   found.index.data<std::int32_t>(),
                                   found.distances.data<Real>(),
                                   found.counts.data<std::int32_t>()};
  const auto run = [&](const auto& functor) {
    run_search_kernel(stream_, queries_.count(), functor);
  };
  if (k <= 4) return run(FindNearest<Real, 4>{search});
  if (k <= 16) return run(FindNearest<Real, 16>{search});
  if (k <= 32) return run(FindNearest<Real, 32>{search});
  run(FindNearest<Real, 0>{search});
}

sparse::FoundNeighbors TreeSearch::within(const sparse::RadiusResults& results) const {
  const bool is_single = queries_.positions.dtype() == DType::float32;
  return is_single ? find_within<float>(results) : find_within<double>(results);
}

template <class Real>
sparse::FoundNeighbors TreeSearch::find_within(const sparse::RadiusResults& results) const {
  const Device device = stream_.device();
  const std::int32_t count = queries_.count();
  const Tensor counts = zeros({count + 1}, DType::int64, device);
  const Tensor tally = zeros({1}, DType::uint32, device);
  FindWithin<Real> find{describe<Real>(), counts.data<std::int64_t>(), tally.data<std::uint32_t>()};
  run_search_kernel(stream_, count, find);
  const Tensor splits = cumsum(counts);
  const auto edges = select(splits, 0, count).template item<std::int64_t>();
  if (edges > max_rows) {
    fail(ErrorKind::value, op_, ": the radius gives over ", max_rows,
         " neighbours, which is the limit");
  }

  const bool needs_distances = results.return_distances || results.sort;
  const Tensor index = empty({edges}, DType::int32, device);
  Tensor distances = empty({needs_distances ? edges : 0}, dtype_of<Real>(), device);
  if (edges > 0) {
    find.splits = splits.data<std::int64_t>();
    find.indices = index.data<std::int32_t>();
    find.distances = needs_distances ? distances.data<Real>() : nullptr;
    find.normalizes = results.normalize_distances;
    run_search_kernel(stream_, count, find);
    if (results.sort) {
      run_search_kernel(stream_, count,
                        SortNeighbors<Real>{find.splits, find.indices, find.distances});
    }
  }
  if (!results.return_distances) distances = empty({0}, dtype_of<Real>(), device);
  return {{index, empty({0}, DType::int32, device), splits}, distances};
}

}  // namespace pumice::detail
