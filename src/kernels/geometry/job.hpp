#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/geometry/batch_starts.hpp"
#include "kernels/geometry/bounds.hpp"
#include "kernels/geometry/curves.hpp"
#include "kernels/geometry/filters.hpp"
#include "kernels/geometry/grouping.hpp"
#include "kernels/geometry/joined.hpp"
#include "kernels/geometry/lists.hpp"
#include "kernels/geometry/maps.hpp"
#include "kernels/geometry/pairs.hpp"
#include "kernels/geometry/points.hpp"
#include "kernels/geometry/selection.hpp"
#include "kernels/geometry/sites.hpp"
#include "kernels/geometry/tiles.hpp"
#include "kernels/geometry/voxels.hpp"

namespace pumice::detail {

/// Runs one of the geometry functors on items 0 to `count`. Listing a functor here is all that a
/// back end needs.
struct GeometryJob {
  std::int64_t count;
  std::variant<
      FindBounds, ImportCells<std::int32_t>, ImportCells<std::int64_t>, MakeSortKeys<std::uint32_t>,
      MakeSortKeys<std::uint64_t>, MarkGroupStarts, WriteGroups, QuantizePoints<float, float>,
      QuantizePoints<float, double>, QuantizePoints<double, double>, QuantizePoints<double, float>,
      FindExtremes, PreparePoints, PickClasses, CountVoxels, MarkFirstPoints, MarkEarlyVoxels,
      SelectVoxels, PlaceCells, ListPoints, AveragePoints<float>, AveragePoints<double>,
      SpreadRows<std::uint8_t>, SpreadRows<std::uint16_t>, SpreadRows<std::uint32_t>,
      SpreadRows<std::uint64_t>, InsertCells, FindCells, LookUpTaps, ProposeOutputs, LinkProposals,
      MarkSites, LinkSites, SwapEnds, MakeTapMasks, MergeTapMasks, ArrangeTiles,
      Joined<InsertCells>, Joined<LookUpTaps>, Joined<SwapEnds>, Joined<MakeTapMasks>,
      Joined<MergeTapMasks>, Joined<ArrangeTiles>, PackFilter<std::uint16_t>,
      PackFilter<std::uint32_t>, PackFilter<std::uint64_t>, PackFilter<float, Float16>,
      PackFilter<float, BFloat16>, CountPairs, WritePairs, DealSplits, CheckSplits,
      WeighEdges<float>, WeighEdges<double>, LinkEdges, UnlinkEntries, ListEntries,
      KeyEdgesBySource, FindSplits, UnravelCells, FindBatchStarts, MakeCurveKeys>
      functor;
};

template <class Functor>
void for_each_item(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count > 0) submit(stream, GeometryJob{count, functor});
}

}  // namespace pumice::detail
