// Most segments are short, and a loop over their elements would mispredict each end. So this adds
// whole vectors, with the surplus masked.

#include "backends/cpu/geometry/segment_sums.hpp"

#include "kernels/launch.hpp"
#include "kernels/points/job.hpp"

#include "backends/cpu/highway_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/geometry/segment_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pumice::detail::cpu_target::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
void sum_segments(const ReduceSegments<T>& job, std::int64_t begin, std::int64_t end) {
  const hn::CappedTag<T, 8> tag;
  constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(tag));
  const std::int64_t* splits = job.splits;
  const T* values = job.values.values;
  T* out = job.out.values;
  for (std::int64_t segment = begin; segment < end; ++segment) {
    const T* next = values + splits[segment];
    std::int64_t left = splits[segment + 1] - splits[segment];
    auto sums = hn::LoadN(tag, next, left);
    if (left >= ReduceSegments<T>::chunk) {
      job(segment);
      continue;
    }
    while ((left -= lanes) > 0) sums = hn::Add(sums, hn::LoadN(tag, next += lanes, left));
    out[segment] = hn::GetLane(hn::SumOfLanes(tag, sums));
  }
}

template <class T>
bool try_sums_of(const PointJob& job) {
  const auto* sum = std::get_if<ReduceSegments<T>>(&job.functor);
  if (sum == nullptr || sum->averages || sum->winners.values != nullptr || sum->order != nullptr ||
      sum->channels.length != 1 || sum->values.stride != 1) {
    return false;
  }
  // The job's cost counts each element, of which a vector takes many at once.
  const std::int64_t grain = 16 * operations_per_range / job.cost;
  for_each_range(job.count, grain, [&](std::int64_t begin, std::int64_t end) {
    if (!sum->is_first_pass) return sum_segments(*sum, begin, end);
    for (std::int64_t chunk = begin; chunk < end; ++chunk) (*sum)(chunk);
  });
  return true;
}

bool try_sums(const PointJob& job) { return try_sums_of<float>(job) || try_sums_of<double>(job); }

}  // namespace pumice::detail::cpu_target::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pumice::detail::cpu_target {

HWY_EXPORT(try_sums);

void run_points(const Stream& stream, const PointJob& job) {
  if (!HWY_DISPATCH_TABLE(try_sums)[loop_target().index](job)) run(stream, job);
}

}  // namespace pumice::detail::cpu_target
#endif
