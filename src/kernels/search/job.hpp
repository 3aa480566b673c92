#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/search/build.hpp"
#include "kernels/search/nearest.hpp"
#include "kernels/search/within.hpp"

namespace pumice::detail {

/// Runs one of the search functors on items 0 to `count`. Listing a functor here is all that a back
/// end needs.
struct SearchJob {
  template <class... Real>
  using Functors =
      std::variant<MarkNewKeys, BoundSegments<Real>..., MakeSlotKeys<Real>..., FillLeaves<Real>...,
                   BoundChildren<Real>..., FindNearest<Real, 0>..., FindNearest<Real, 4>...,
                   FindNearest<Real, 16>..., FindNearest<Real, 32>..., FindWithin<Real>...,
                   SortNeighbors<Real>..., AssignTaps<Real>...>;

  std::int64_t count;
  Functors<float, double> functor;
};

template <class Functor>
void run_search_kernel(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count > 0) submit(stream, SearchJob{count, functor});
}

}  // namespace pumice::detail
