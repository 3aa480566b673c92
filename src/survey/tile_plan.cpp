#include "survey/tile_plan.hpp"

#include <cmath>
#include <optional>
#include <ranges>
#include <utility>

#include "io/parallel.hpp"

namespace pumice::detail {
namespace {

constexpr std::size_t max_sampled = 1 << 15;
/// The limit is low because each tile may be an open file.
constexpr int max_tiles = 96;
constexpr int tiles_to_cut_again = 12;

bool is_sampled(const Voxel& voxel, std::int64_t weight) {
  return (hash_of(voxel) >> 24 & (weight - 1)) == 0;
}

template <class Keep>
std::vector<Voxel> filtered(const std::vector<Voxel>& voxels, const Keep& keep) {
  std::vector<Voxel> kept;
  std::ranges::copy_if(voxels, std::back_inserter(kept), keep);
  return kept;
}

}  // namespace

SampledRegion::SampledRegion(const PointSpill& points, const Box& region,
                             const ReceptiveField& field) {
  const auto thin_out = [&] {
    std::ranges::sort(sample);
    sample.erase(std::ranges::unique(sample).begin(), sample.end());
    while (sample.size() > max_sampled) {
      weight *= 2;
      std::erase_if(sample, [&](const Voxel& voxel) { return !is_sampled(voxel, weight); });
    }
  };
  // Remembering recent voxels keeps most of a crowded voxel's points out of the sample.
  std::vector<std::optional<Voxel>> recent(max_sampled);
  const auto take = [&](const Voxel& voxel) {
    if (!is_sampled(voxel, weight)) return;
    if (std::exchange(recent[hash_of(voxel) % max_sampled], voxel) == voxel) return;
    sample.push_back(voxel);
    if (sample.size() == 2 * max_sampled) thin_out();
  };
  std::atomic<bool> saw_neighbor = false;
  points.scan(field.with_margin(region), [&](std::span<const PointBatch> round) {
    std::vector<Box> cores(round.size());
    std::vector<std::vector<Voxel>> candidates(round.size());
    run_fallible_tasks(std::ssize(round), points.threads(), [&](std::int64_t task) {
      Box own;
      std::vector<Voxel> found;
      for (const SpilledPoint& point : round[task].points) {
        if (point.row >= 0 && region.contains(point.voxel)) own.include(point.voxel);
        if (point.row < 0 && !saw_neighbor) saw_neighbor = true;
        if (is_sampled(point.voxel, weight)) found.push_back(point.voxel);
      }
      cores[task] = own;
      candidates[task] = std::move(found);
    });
    for (const Box& own : cores) core.include(own);
    for (const Voxel& voxel : std::views::join(candidates)) take(voxel);
  });
  thin_out();
  core = field.aligned(core);
  has_neighbors = saw_neighbor;
}

Box SampledRegion::patch(std::int64_t count) const {
  const Voxel centre = std::ranges::min(sample, {}, hash_of);
  std::vector<std::int64_t> distances;
  distances.reserve(sample.size());
  for (const Voxel& voxel : sample) {
    const auto along = [&](int axis) { return std::abs(std::int64_t{voxel[axis]} - centre[axis]); };
    distances.push_back(std::max({along(0), along(1), along(2)}));
  }
  const auto radius = distances.begin() + std::min(count / weight, std::ssize(sample) - 1);
  std::ranges::nth_element(distances, radius);
  return {{centre[0] - *radius, centre[1] - *radius, centre[2] - *radius},
          {centre[0] + *radius, centre[1] + *radius, centre[2] + *radius}};
}

std::int64_t densest_block(const SampledRegion& region, const ReceptiveField& field) {
  constexpr std::size_t tried = 64;
  // With fewer sampled voxels than this, the estimate is too noisy to use.
  constexpr std::int64_t least_count = 100;
  const std::vector<Voxel>& sample = region.sample;
  std::int64_t most = 0;
  for (std::size_t i = 0; i < sample.size(); i += sample.size() / tried + 1) {
    if (!region.core.contains(sample[i])) continue;
    Box block;
    block.include(sample[i]);
    most = std::max(most, region.sampled_in(field.with_margin(block)));
  }
  return most >= least_count ? most * region.weight : 0;
}

bool is_one_block(const Box& core, const ReceptiveField& field) {
  for (int axis = 0; axis < 3; ++axis) {
    if (core.high[axis] - core.low[axis] >= field.stride[axis]) return false;
  }
  return true;
}

TilePlan::TilePlan(const SampledRegion& region, const ReceptiveField& field, std::int64_t capacity)
    : field_(field), capacity_(capacity / region.weight) {
  const auto largest_of = [&](std::int64_t parts) {
    cuts_.clear();
    tiles_.clear();
    return divide(region.sample, region.core, static_cast<int>(parts));
  };
  std::int64_t parts = std::max<std::int64_t>(2, region.voxels() / (capacity + 1));
  for (; parts <= max_tiles; parts += parts / 10 + 1) {
    if (largest_of(parts) <= capacity_) return;
  }
  largest_of(tiles_to_cut_again);
}

TilePlan::Cut TilePlan::choose_cut(const std::vector<Voxel>& sample, const Box& core,
                                   int parts) const {
  const int lower_parts = parts / 2;
  std::vector<Voxel> inner = filtered(sample, [&](const Voxel& v) { return core.contains(v); });
  Cut best;
  std::pair<std::int64_t, std::int64_t> least_cost{INT64_MAX, 0};
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t stride = field_.stride[axis];
    const std::int64_t first = core.low[axis] + stride;
    const std::int64_t last = core.high[axis] + 1 - stride;
    if (first > last) continue;
    std::int64_t wanted = (first + last) / 2;
    if (!inner.empty()) {
      const auto middle = inner.begin() + std::ssize(inner) * lower_parts / parts;
      std::ranges::nth_element(inner, middle, {}, [&](const Voxel& v) { return v[axis]; });
      wanted = (*middle)[axis];
    }
    const Cut cut{axis, std::clamp(floor_div(wanted + stride / 2, stride) * stride, first, last)};
    std::int64_t lower = 0;
    std::int64_t upper = 0;
    for (const Voxel& voxel : sample) {
      lower += lower_side_needs(voxel, cut) ? 1 : 0;
      upper += upper_side_needs(voxel, cut) ? 1 : 0;
    }
    // The best cut leaves the fewest voxels for each tile. The longest axis breaks a tie.
    const std::pair cost{std::max(lower * (parts - lower_parts), upper * lower_parts),
                         first - last};
    if (cost < least_cost) {
      least_cost = cost;
      best = cut;
    }
  }
  return best;
}

std::int64_t TilePlan::divide(const std::vector<Voxel>& sample, const Box& core, int parts) {
  const std::size_t index = cuts_.size();
  if (parts == 1 || is_one_block(core, field_) || (index > 0 && std::ssize(sample) <= capacity_)) {
    cuts_.push_back({.tile = static_cast<int>(tiles_.size())});
    tiles_.push_back(core);
    return is_one_block(core, field_) ? 0 : std::ssize(sample);
  }
  const Cut cut = cuts_.emplace_back(choose_cut(sample, core, parts));
  Box lower = core;
  Box upper = core;
  lower.high[cut.axis] = cut.position - 1;
  upper.low[cut.axis] = cut.position;
  const std::int64_t largest = divide(
      filtered(sample, [&](const Voxel& v) { return lower_side_needs(v, cut); }), lower, parts / 2);
  cuts_[index].upper = static_cast<int>(cuts_.size());
  return std::max(largest,
                  divide(filtered(sample, [&](const Voxel& v) { return upper_side_needs(v, cut); }),
                         upper, parts - parts / 2));
}

}  // namespace pumice::detail
