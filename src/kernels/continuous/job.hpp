#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/continuous/mixing.hpp"
#include "kernels/continuous/places.hpp"

namespace pumice::detail {

/// Runs one of the continuous functors on items 0 to `count`. Listing a functor here is all that a
/// back end needs.
struct ContinuousJob {
  std::int64_t count;
  std::variant<PlaceEdges<float, float>, PlaceEdges<double, float>, PlaceEdges<double, double>,
               MixEdges<float>, MixEdges<double>>
      functor;
};

/// A job of PlaceEdges on the host, whose back end defines this.
void place_edges_in_vectors(const ContinuousJob& job);

template <class Functor>
void run_continuous_kernel(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count > 0) submit(stream, ContinuousJob{count, functor});
}

}  // namespace pumice::detail
