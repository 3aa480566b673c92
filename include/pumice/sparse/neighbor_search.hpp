#pragma once

#include <cstdint>

#include <pumice/sparse/neighbors.hpp>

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

/// For each query, the points within `radius`, ends included, in an order that is the same on every
/// device. Both are [count, 3], in float32 or both in float64. One that is not finite has no
/// neighbours. Waits for the counts.
PUMICE_API FoundNeighbors fixed_radius_search(const Tensor& points, const Tensor& queries,
                                              double radius, const SearchOptions& options = {});

}  // namespace pumice::sparse
