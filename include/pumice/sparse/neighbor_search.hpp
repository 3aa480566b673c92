#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <pumice/sparse/neighbors.hpp>

namespace pumice::detail {
class PointTree;
}  // namespace pumice::detail

// Points and queries are [count, dimensions], both float32 or both float64. One that is not finite
// has no neighbours. Distances are squared for `l2`, and a radius includes its end. Results, and
// their order, are the same on every device.
namespace pumice::sparse {

enum class Metric : std::uint8_t { l1, l2, maximum };

struct SearchOptions {
  Metric metric = Metric::l2;
  /// Leaves out points at exactly the query's position.
  bool ignore_query_point = false;
  bool return_distances = false;
  /// Both or neither: integers [batches + 1]. A query finds only points of its own batch.
  Tensor points_row_splits{};
  Tensor queries_row_splits{};
  /// If positive, each edge gets the nearest tap of a cube of this many voxels round its query,
  /// for filters [z, y, x, in, out].
  int kernel_size = 0;
  double voxel_size = 1;
};

struct FoundNeighbors {
  /// With an int32 index and int64 splits. The int32 taps are there only if asked for.
  Neighbors neighbors;
  /// [edges], squared for `l2`. Only if asked for.
  Tensor distances;
};

struct NearestNeighbors {
  Tensor index;      ///< int32 [queries, k]: nearest first, the lower of equals first, and then -1.
  Tensor distances;  ///< [queries, k]. Infinity where the index is -1.
  Tensor counts;     ///< int32 [queries]: the neighbours that were found.
};

struct QueryOptions {
  Metric metric = Metric::l2;
  /// Leaves out points at exactly the query's position.
  bool ignore_query_point = false;
  /// Integers [batches + 1], if the index has batches. A query finds only points of its own.
  Tensor row_splits{};
};

struct RadiusResults {
  bool return_distances = false;
  /// Divides each distance by that of a point at the query's radius.
  bool normalize_distances = false;
  /// Puts each query's nearest neighbour first.
  bool sort = false;
};

/// A tree over a copy of some points, for any number of searches, from any thread or stream.
/// Copies of it share the tree.
class PUMICE_API NeighborIndex {
 public:
  /// `row_splits` is integers [batches + 1], or empty for one batch. Waits.
  explicit NeighborIndex(const Tensor& points, const Tensor& row_splits = {});

  /// The `k` nearest points of each query, and with a `radius` only those within it.
  NearestNeighbors knn(const Tensor& queries, std::int64_t k, const QueryOptions& options = {},
                       std::optional<double> radius = {}) const;
  /// The points within `radius` of each query. Waits for the counts.
  FoundNeighbors within(const Tensor& queries, double radius, const QueryOptions& options = {},
                        const RadiusResults& results = {}) const;
  /// The same, with `radii` [queries] in the points' dtype. A negative one or NaN finds nothing.
  FoundNeighbors within(const Tensor& queries, const Tensor& radii,
                        const QueryOptions& options = {}, const RadiusResults& results = {}) const;

 private:
  std::shared_ptr<const detail::PointTree> tree_;
};

// Each of these builds an index, searches it once, and waits.
PUMICE_API FoundNeighbors fixed_radius_search(const Tensor& points, const Tensor& queries,
                                              double radius, const SearchOptions& options = {});
PUMICE_API FoundNeighbors radius_search(const Tensor& points, const Tensor& queries,
                                        const Tensor& radii, const SearchOptions& options = {},
                                        bool normalize_distances = false);
/// A row is shorter than `k` if its batch has too few points.
PUMICE_API FoundNeighbors knn_search(const Tensor& points, const Tensor& queries, std::int64_t k,
                                     const SearchOptions& options = {});

// PointNet++'s searches take [batches, count, dimensions], and give int32 indices into a batch.

/// [batches, centers, samples]: the first points that are nearer than `radius`, in index order. The
/// first of them pads a short row, and an empty one is all 0.
PUMICE_API Tensor ball_query(const Tensor& points, const Tensor& centers, double radius,
                             std::int64_t samples);
/// The squared distances and the indices, both [batches, queries, 3]. Infinity and 0 pad a row.
PUMICE_API std::pair<Tensor, Tensor> three_nn(const Tensor& queries, const Tensor& points);

}  // namespace pumice::sparse
