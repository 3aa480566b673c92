// PlaceEdges on Highway's targets. Edges are gathered one by one, and placed a batch at a time, in
// loops that the compiler vectorises.

#include <pumice/kernel/launch_cpu.hpp>

#include "kernels/continuous/job.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/place_edges.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {

template <class T>
class EdgeBatch {
 public:
  static constexpr int capacity = 128;

  void set(int i, Xyz<T> apart, Xyz<T> extent, T weight) {
    store(points_, i, apart);
    store(extents_, i, extent);
    weights_[i] = weight;
  }

  /// Gives the first edge that has no place, or `capacity`.
  [[gnu::flatten, gnu::noinline]] int place(const PlacementRule<T>& rule, Xyz<T> centre, int count,
                                            Place<T>* places) {
    const int unplaced = rule.stretches_along_rays ? map<true, false>(rule, centre, count)
                         : rule.keeps_volumes      ? map<false, true>(rule, centre, count)
                                                   : map<false, false>(rule, centre, count);
    if (rule.takes_nearest) {
      interpolate<true, false>(rule, count, places);
    } else if (rule.has_zero_border) {
      interpolate<false, true>(rule, count, places);
    } else {
      interpolate<false, false>(rule, count, places);
    }
    return unplaced;
  }

 private:
  using Columns = Xyz<T[capacity]>;

  static Xyz<T> load(const Columns& from, int i) { return {from.x[i], from.y[i], from.z[i]}; }
  static void store(Columns& to, int i, Xyz<T> value) {
    to.x[i] = value.x;
    to.y[i] = value.y;
    to.z[i] = value.z;
  }

  // The rule's choices are constants here, so that the loops have no branch.

  template <bool Stretches, bool KeepsVolumes>
  int map(PlacementRule<T> rule, Xyz<T> centre, int count) {
    rule.stretches_along_rays = Stretches;
    rule.keeps_volumes = KeepsVolumes;
    int unplaced = 0;
    for (int i = 0; i < count; ++i) {
      store(points_, i, rule.in_taps(load(points_, i), load(extents_, i), centre));
    }
    for (int i = 0; i < count; ++i)
      unplaced += has_place(load(points_, i), load(extents_, i)) ? 0 : 1;
    for (int i = 0; unplaced > 0 && i < count; ++i) {
      if (!has_place(load(points_, i), load(extents_, i))) return i;
    }
    return capacity;
  }

  template <bool TakesNearest, bool HasZeroBorder>
  void interpolate(PlacementRule<T> rule, int count, Place<T>* places) {
    rule.takes_nearest = TakesNearest;
    rule.has_zero_border = HasZeroBorder;
    for (int i = 0; i < count; ++i) {
      const Place<T> place = rule.place_at(load(points_, i), weights_[i]);
      store(points_, i, {place.x, place.y, place.z});
      weights_[i] = place.weight;
    }
    for (int i = 0; i < count; ++i)
      places[i] = {points_.x[i], points_.y[i], points_.z[i], weights_[i]};
  }

  Columns points_;
  Columns extents_;
  T weights_[capacity];
};

template <class Position, class T>
[[gnu::flatten]] void place_rows(const PlaceEdges<Position, T>& given, std::int64_t begin,
                                 std::int64_t end) {
  const PlaceEdges<Position, T> job = given;
  EdgeBatch<T> batch;
  int count = 0;
  const auto place_batch = [&](std::int64_t first) {
    const int unplaced = batch.place(given.rule, job.centre_in_taps(), count, job.places + first);
    if (unplaced < count) ListFindings::note(job.findings->bad_tap, first + unplaced);
    count = 0;
  };
  for (std::int64_t row = begin; row < end; ++row) {
    job.for_each_edge(row, [&](std::int64_t e, const auto& edge) {
      batch.set(count, edge.apart, edge.extent, edge.weight);
      if (++count == batch.capacity) place_batch(e + 1 - count);
    });
  }
  place_batch(job.list.splits[end] - count);
}

void place_any(const ContinuousJob& job, std::int64_t begin, std::int64_t end) {
  std::visit(
      [&](const auto& functor) {
        if constexpr (requires { functor.rule; }) {
          if (functor.list.is_usable()) place_rows(functor, begin, end);
        }
      },
      job.functor);
}

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail {
namespace cpu_target {
HWY_EXPORT(place_any);
}  // namespace cpu_target

void place_edges_in_vectors(const ContinuousJob& job) {
  constexpr std::int64_t rows_per_thread = 256;
  const auto place = cpu_target::HWY_DISPATCH_TABLE(place_any)[loop_target().index];
  for_each_range(job.count, rows_per_thread,
                 [&](std::int64_t begin, std::int64_t end) { place(job, begin, end); });
}

}  // namespace pumice::detail
#endif
