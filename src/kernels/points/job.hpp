#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/points/frames.hpp"
#include "kernels/points/furthest.hpp"
#include "kernels/points/grids.hpp"
#include "kernels/points/interpolation.hpp"
#include "kernels/points/regions.hpp"
#include "kernels/points/segments.hpp"

namespace pumice::detail {

template <class... Reals>
using PointFunctors =
    std::variant<ReduceSegments<Float16>, ReduceSegments<BFloat16>, ReduceSegments<Reals>...,
                 ReduceSegments<std::int32_t>, ReduceSegments<std::int64_t>, NameSegments,
                 PadSegments<std::uint8_t>, PadSegments<std::uint16_t>, PadSegments<std::uint32_t>,
                 PadSegments<std::uint64_t>, FindPointCells<Reals>..., KeepVoxels, ListKeptPoints,
                 CountEqualClasses, KeyPointsAlongCurve<Reals>..., SampleFurthest<Reals>...,
                 Interpolate<Reals, 3>..., Interpolate<Reals, 8>..., ScatterToSources<Reals, 3>...,
                 ScatterToSources<Reals, 8>..., GatherAtSources<Reals, 3>...,
                 GatherAtSources<Reals, 8>..., FindCorners<Reals>..., CountPointsInBoxes,
                 ListPointsInBoxes, CopyPointsInBoxes, UnpackPoints>;

/// Runs one of the point functors on items 0 to `count`. Listing a functor above is all that a
/// back end needs.
struct PointJob {
  std::int64_t count;
  /// Roughly, the simple operations in one item.
  std::int64_t cost;
  PointFunctors<float, double> functor;
};

template <class Functor>
void run_point_kernel(const Stream& stream, std::int64_t count, std::int64_t cost,
                      const Functor& functor) {
  if (count > 0) submit(stream, PointJob{count, greater<std::int64_t>(cost, 1), functor});
}

}  // namespace pumice::detail
