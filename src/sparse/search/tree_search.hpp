#pragma once

#include <limits>
#include <string_view>

#include <pumice/sparse/neighbor_search.hpp>

#include "kernels/search/probe.hpp"
#include "sparse/search/point_tree.hpp"

namespace pumice::detail {

/// How far each query reaches.
struct SearchRadius {
  double for_all = std::numeric_limits<double>::infinity();
  /// If not null, it has one for each query instead.
  const Tensor* each = nullptr;
  /// Whether a point at just the radius is left out.
  bool is_open = false;
};

/// Throws unless `length` is positive, and well inside the range of `dtype`.
double checked_length(std::string_view op, const char* name, double length, DType dtype);

/// One search of a tree. The constructor checks that the queries suit it.
class TreeSearch {
 public:
  TreeSearch(std::string_view op, const PointTree& tree, const Tensor& queries,
             const sparse::QueryOptions& options, const SearchRadius& radius);

  /// See `NearestSearch`.
  sparse::NearestNeighbors nearest(std::int64_t k, bool ranks_by_index = false) const;
  /// See `FindWithin`. Waits.
  sparse::FoundNeighbors within(const sparse::RadiusResults& results) const;

  const Stream& stream() const { return stream_; }
  const SearchCloud& queries() const { return queries_; }

 private:
  template <class Real>
  TreeQueries<Real> describe() const;
  template <class Real>
  void find_nearest(const sparse::NearestNeighbors& found, bool ranks_by_index) const;
  template <class Real>
  sparse::FoundNeighbors find_within(const sparse::RadiusResults& results) const;

  std::string_view op_;
  const PointTree& tree_;
  const Stream& stream_;
  SearchCloud queries_;
  sparse::QueryOptions options_;
  SearchRadius radius_;
  Tensor radii_;
  Tensor order_;
};

}  // namespace pumice::detail
