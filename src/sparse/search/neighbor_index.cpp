#include <pumice/sparse/neighbor_search.hpp>

#include "sparse/search/tree_search.hpp"

namespace pumice::sparse {

using namespace detail;

NeighborIndex::NeighborIndex(const Tensor& points, const Tensor& row_splits)
    : tree_(
          std::make_shared<PointTree>(SearchCloud("NeighborIndex", "points", points, row_splits))) {
}

NearestNeighbors NeighborIndex::knn(const Tensor& queries, std::int64_t k,
                                    const QueryOptions& options,
                                    std::optional<double> radius) const {
  constexpr std::string_view op = "NeighborIndex.knn";
  SearchRadius reach;
  if (radius) reach.for_all = checked_length(op, "radius", *radius, queries.dtype());
  return TreeSearch(op, *tree_, queries, options, reach).nearest(k);
}

FoundNeighbors NeighborIndex::within(const Tensor& queries, double radius,
                                     const QueryOptions& options,
                                     const RadiusResults& results) const {
  constexpr std::string_view op = "NeighborIndex.within";
  const SearchRadius reach{checked_length(op, "radius", radius, queries.dtype())};
  return TreeSearch(op, *tree_, queries, options, reach).within(results);
}

FoundNeighbors NeighborIndex::within(const Tensor& queries, const Tensor& radii,
                                     const QueryOptions& options,
                                     const RadiusResults& results) const {
  return TreeSearch("NeighborIndex.within", *tree_, queries, options, {.each = &radii})
      .within(results);
}

}  // namespace pumice::sparse
