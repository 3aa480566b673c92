#include <pumice/sparse/neighbor_search.hpp>

#include <algorithm>
#include <cmath>

#include <pumice/views.hpp>

#include "core/jobs/primitives.hpp"
#include "core/op_stream.hpp"
#include "kernels/geometry/job.hpp"
#include "kernels/search/job.hpp"
#include "sparse/checked_list.hpp"
#include "sparse/coordinate_set.hpp"
#include "sparse/rows.hpp"

namespace pumice::sparse {
namespace {

using namespace detail;

constexpr std::string_view op = "fixed_radius_search";
constexpr int max_kernel_size = 16;

void check_positions(const char* name, const Tensor& positions, DType dtype) {
  if (positions.dtype() != dtype || (dtype != DType::float32 && dtype != DType::float64)) {
    fail(ErrorKind::type, op, ": got ", positions.dtype(), " ", name,
         "; expected float32 for both points and queries, or float64 for both");
  }
  if (positions.ndim() != 2 || positions.shape(1) != 3 || positions.shape(0) > max_rows) {
    fail(ErrorKind::value, op, ": got ", name, " of shape ", positions.shape(),
         "; expected [count, 3], with up to ", max_rows);
  }
}

template <class Real>
Real checked_length(const char* name, double length) {
  if (!std::isnormal(static_cast<Real>(4 * length)) || !std::isnormal(static_cast<Real>(length)) ||
      length < 0) {
    fail(ErrorKind::value, op, ": the ", name, " is ", length, "; expected a positive ",
         dtype_of<Real>());
  }
  return static_cast<Real>(length);
}

/// Empty if there are none. They are few, so the host checks them.
Tensor checked_splits(const char* name, const Tensor& given, const Tensor& positions) {
  if (given.size() == 0) return {};
  const auto splits =
      split_list(op, name, current_stream(given.device()), given).to_vector<std::int64_t>();
  if (splits.front() != 0 || splits.back() != positions.shape(0) ||
      !std::ranges::is_sorted(splits)) {
    fail(ErrorKind::value, op, ": ", name, " must start at 0, never decrease, and end at ",
         positions.shape(0));
  }
  return Tensor::from_vector(splits, given.shape(), positions.device());
}

template <class Real>
FoundNeighbors search(const Stream& stream, const Tensor& points, const Tensor& queries,
                      double radius, const SearchOptions& options) {
  const Device device = stream.device();
  const Real reach = checked_length<Real>("radius", radius);
  const Tensor point_splits =
      checked_splits("points_row_splits", options.points_row_splits, points);
  const Tensor query_splits =
      checked_splits("queries_row_splits", options.queries_row_splits, queries);
  const auto batched = [&](const Tensor& positions, const Tensor& splits) {
    return BatchedPoints<Real>{row_array<const Real>(positions), nullptr,
                               static_cast<const std::int64_t*>(splits.data()), splits.size() - 1};
  };
  // Cells two radii wide leave a query eight to look in. The grid has no end, so cells 2^32 apart
  // share a bin, which is harmless, since each distance is checked.
  const VoxelGrid<Real> grid{
      {2 * reach, 2 * reach, 2 * reach}, {}, INT64_MIN, {INT64_MAX, INT64_MAX, INT64_MAX}};

  const Tensor cells = empty({points.shape(0), 4}, DType::int32, device);
  const BoundsFinder finder(device);
  for_each_item(stream, points.shape(0),
                QuantizePoints<Real, Real>{batched(points, point_splits), grid, false,
                                           cell_array(cells), finder.summary()});
  const Bounds bounds = finder.finish(stream, cells).bounds;
  const CellGroups groups = group_cells(stream, cells, bounds);
  CoordinateSet bins(stream, groups.distinct, bounds, {}, false);

  const std::int64_t count = queries.shape(0);
  const Tensor splits = zeros({count + 1}, DType::int32, device);
  const Tensor tally = zeros({2}, DType::uint32, device);
  SearchRadius<Real> visit{batched(queries, query_splits),
                           row_array<const Real>(points),
                           grid,
                           bins.lookup(stream),
                           groups.order.data<std::int32_t>(),
                           groups.starts.data<std::int32_t>(),
                           reach,
                           static_cast<Norm>(options.metric),
                           options.ignore_query_point,
                           splits.data<std::int32_t>() + 1,
                           tally.data<std::uint32_t>(),
                           nullptr,
                           nullptr,
                           nullptr,
                           options.kernel_size,
                           checked_length<Real>("voxel size", options.voxel_size)};
  run_search_kernel(stream, count, visit);
  const auto totals = tally.to_vector<std::uint32_t>();
  if (totals[1] != 0 || totals[0] > max_rows) {
    fail(ErrorKind::value, op, ": the radius ", radius, " gives over ", max_rows,
         " neighbours, which is the limit");
  }
  submit(stream, PrefixSumJob{visit.counts, count});

  const Shape edges{totals[0]};
  FoundNeighbors found{{empty(edges, DType::int32, device),
                        empty(options.kernel_size > 0 ? edges : Shape{0}, DType::int32, device),
                        splits.astype(DType::int64)},
                       empty(options.return_distances ? edges : Shape{0}, points.dtype(), device)};
  visit.index = found.neighbors.index.data<std::int32_t>();
  if (options.return_distances) visit.distances = found.distances.data<Real>();
  if (options.kernel_size > 0) visit.taps = found.neighbors.kernel_index.data<std::int32_t>();
  if (edges[0] > 0) run_search_kernel(stream, count, visit);
  return found;
}

}  // namespace

FoundNeighbors fixed_radius_search(const Tensor& points, const Tensor& queries, double radius,
                                   const SearchOptions& options) {
  const Stream& stream = op_stream(op, points, queries);
  check_positions("points", points, points.dtype());
  check_positions("queries", queries, points.dtype());
  if (options.points_row_splits.size() != options.queries_row_splits.size()) {
    fail(ErrorKind::value, op, ": got ", options.points_row_splits.size(),
         " row splits for the points and ", options.queries_row_splits.size(),
         " for the queries; they must have the same batches");
  }
  if (options.kernel_size < 0 || options.kernel_size > max_kernel_size) {
    fail(ErrorKind::value, op, ": the kernel size is ", options.kernel_size, "; expected up to ",
         max_kernel_size);
  }
  const auto run = points.dtype() == DType::float32 ? search<float> : search<double>;
  return run(stream, with_dense_rows(points), with_dense_rows(queries), radius, options);
}

}  // namespace pumice::sparse
