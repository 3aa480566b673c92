#include "survey/footprint.hpp"

#include <set>
#include <utility>

namespace pumice::detail {
namespace {

constexpr std::size_t max_cells = 1 << 13;
constexpr std::size_t max_clusters = 1 << 10;
/// The most values of points that are kept while reading, and then in a footprint.
constexpr std::int64_t max_kept_values = 1 << 17;
constexpr std::int64_t max_footprint_values = 1 << 15;

Voxel cell_of(const Voxel& voxel, int shift) {
  return {voxel[0] >> shift, voxel[1] >> shift, voxel[2] >> shift};
}

}  // namespace

void ClusterFinder::Group::include(const Group& other) {
  if (has_points() && other.has_points()) {
    points.insert(points.end(), other.points.begin(), other.points.end());
  } else {
    points = std::vector<double>();
  }
  count += other.count;
  box.include(other.box);
}

ClusterFinder::ClusterFinder(const ModelFile& model, const ReceptiveField& field)
    : channels_(std::ssize(model.features.point_channels)) {
  // Smaller cells would only tell apart clusters whose margins overlap anyway.
  const std::int64_t margin = std::max({field.below[0], field.below[1], std::int64_t{16}});
  while (shift_ < 30 && std::int64_t{1} << shift_ < margin) ++shift_;
}

void ClusterFinder::add(const SpilledPoint& point, const float* channels) {
  const Voxel place = cell_of(point.voxel, shift_);
  if (recent_ == nullptr || recent_->first != place) recent_ = &*cells_.try_emplace(place).first;
  Group& cell = recent_->second;
  if (cell.has_points()) {
    cell.points.insert(cell.points.end(), point.position.begin(), point.position.end());
    cell.points.insert(cell.points.end(), channels, channels + channels_);
    kept_values_ += 3 + channels_;
  }
  ++cell.count;
  cell.box.include(point.voxel);
  if (kept_values_ > max_kept_values) give_up_points();
  while (cells_.size() > max_cells) coarsen();
}

void ClusterFinder::coarsen() {
  ++shift_;
  recent_ = nullptr;
  for (const auto& [place, cell] : std::exchange(cells_, {}))
    cells_[cell_of(place, 1)].include(cell);
}

/// Gives up the points of the fullest cells, which are the least likely to hold strays.
void ClusterFinder::give_up_points() {
  std::vector<Group*> cells;
  cells.reserve(cells_.size());
  for (auto& [place, cell] : cells_) cells.push_back(&cell);
  std::ranges::stable_sort(cells, {}, &Group::count);
  kept_values_ = 0;
  for (Group* cell : cells) {
    if (kept_values_ + std::ssize(cell->points) > max_kept_values / 2) {
      cell->points = std::vector<double>();
    }
    kept_values_ += std::ssize(cell->points);
  }
}

/// Joins the cells that touch, even at a corner.
std::vector<ClusterFinder::Group> ClusterFinder::find_clusters() const {
  std::vector<Group> clusters;
  std::set<Voxel> seen;
  for (const auto& [start, unused] : cells_) {
    if (!seen.insert(start).second) continue;
    Group& cluster = clusters.emplace_back();
    for (std::vector pending{start}; !pending.empty();) {
      const Voxel place = pending.back();
      pending.pop_back();
      cluster.include(cells_.at(place));
      for (int i = 0; i < 27; ++i) {
        const Voxel next{place[0] + i / 9 - 1, place[1] + i / 3 % 3 - 1, place[2] + i % 3 - 1};
        if (cells_.contains(next) && seen.insert(next).second) pending.push_back(next);
      }
    }
  }
  return clusters;
}

void ClusterFinder::finish(Footprint& footprint) {
  std::vector<Group> clusters = find_clusters();
  while (clusters.size() > max_clusters) {
    coarsen();
    clusters = find_clusters();
  }
  std::ranges::stable_sort(clusters, {}, &Group::count);
  std::int64_t values = 0;
  for (Group& cluster : clusters) {
    values += std::ssize(cluster.points);
    const bool is_stray = &cluster != &clusters.back() && values <= max_footprint_values;
    footprint.boxes.push_back(extent_of(cluster.box));
    footprint.points.push_back(is_stray ? std::move(cluster.points) : std::vector<double>());
  }
}

}  // namespace pumice::detail
