#pragma once

#include <cstdint>
#include <variant>

#include "core/backend.hpp"
#include "kernels/detection/decoding.hpp"
#include "kernels/detection/overlap.hpp"
#include "kernels/detection/scales.hpp"
#include "kernels/detection/suppression.hpp"

namespace pumice::detail {

/// Runs one of the detection functors on items 0 to `count`. Listing a functor here is all that a
/// back end needs.
struct DetectionJob {
  std::int64_t count;
  std::variant<FlattenCells, SumScales<Float16>, SumScales<BFloat16>, SumScales<float>,
               SumScales<double>, RankCandidates, DecodeAnchors, DecodeCentres, GroupCentres,
               MakeFootprints, MeasureOverlaps, MarkOverlaps, SettleBoxes, FinishLists, CollectKept>
      functor;
};

template <class Functor>
void run_detection_kernel(const Stream& stream, std::int64_t count, const Functor& functor) {
  if (count > 0) submit(stream, DetectionJob{count, functor});
}

}  // namespace pumice::detail
