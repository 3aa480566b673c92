// Finds the nearest of some candidates. Included for each target.

#if defined(PUMICE_CANDIDATES) == defined(HWY_TARGET_TOGGLE)
#ifdef PUMICE_CANDIDATES
#undef PUMICE_CANDIDATES
#else
#define PUMICE_CANDIDATES
#endif

#include <algorithm>

#include "backends/cpu/geometry/vector_probe-inl.hpp"
#include "kernels/search/neighbor_heap.hpp"

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

/// Up to here, comparing every pair in vectors beats a sort that branches.
inline constexpr int most_ranked = 512;

/// Sorts up to `most_ranked` neighbours, by counting those that come before each.
template <class Real>
void sort_by_rank(Real* distances, std::int32_t* indices, int count) {
  // Distances are not negative, so their bits are in the same order.
  using Bits = hwy::MakeSigned<Real>;
  const LaneTag<Bits> tag;
  constexpr int lanes = lanes_at_once<Bits>;
  HWY_ALIGN Bits keys[most_ranked + lanes];
  HWY_ALIGN Bits ties[most_ranked + lanes];
  for (int i = 0; i < count; i += lanes) {
    const auto left = static_cast<std::size_t>(count - i);
    const hn::Rebind<std::int32_t, LaneTag<Bits>> index_tag;
    hn::Store(hn::BitCast(tag, hn::LoadN(LaneTag<Real>(), distances + i, left)), tag, keys + i);
    if constexpr (sizeof(Bits) == sizeof(std::int32_t)) {
      hn::Store(hn::LoadN(index_tag, indices + i, left), tag, ties + i);
    } else {
      hn::Store(hn::PromoteTo(tag, hn::LoadN(index_tag, indices + i, left)), tag, ties + i);
    }
  }
  for (int i = 0; i < count; i += lanes) {
    const auto own_keys = hn::Load(tag, keys + i);
    const auto own_ties = hn::Load(tag, ties + i);
    const auto above_keys = hn::Add(own_keys, hn::Set(tag, 1));
    auto ranks = hn::Zero(tag);
    for (int j = 0; j < count; ++j) {
      const auto limit =
          hn::IfThenElse(hn::Gt(own_ties, hn::Set(tag, ties[j])), above_keys, own_keys);
      ranks = hn::Sub(ranks, hn::VecFromMask(tag, hn::Gt(limit, hn::Set(tag, keys[j]))));
    }
    HWY_ALIGN Bits places[lanes];
    hn::Store(ranks, tag, places);
    for (int l = 0; l < std::min(lanes, count - i); ++l) {
      distances[places[l]] = std::bit_cast<Real>(keys[i + l]);
      indices[places[l]] = static_cast<std::int32_t>(ties[i + l]);
    }
  }
}

/// Leaves the nearest `k` first, in order. The rest are lost.
template <class Real>
HWY_INLINE void sort_nearest(Real* distances, std::int32_t* indices, std::int64_t count,
                             std::int64_t k) {
  if (count <= most_ranked) return sort_by_rank(distances, indices, static_cast<int>(count));
  const NeighborHeap<Real> heap{distances, indices, std::min(k, count)};
  heap.arrange();
  for (std::int64_t i = heap.size; i < count; ++i) {
    if (heap[i] < heap[0]) heap.replace(0, heap[i]);
  }
  heap.sort();
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
