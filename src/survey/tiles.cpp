#include "survey/tiles.hpp"

#include <cmath>
#include <utility>

#include <pumice/views.hpp>

#include "sparse/coordinate_set.hpp"
#include "survey/tile_plan.hpp"

namespace pumice::detail {
namespace {

/// Larger tiles would save nothing on margins.
constexpr double most_voxels = 1 << 25;
/// What fewer voxels take says little about more.
constexpr std::int64_t probe_voxels = 1 << 14;

/// Voxelizes the points in a box, in pieces sized by the number of voxels that it is expected to
/// have. So the memory grows with the voxels alone, however many points each holds.
VoxelizedCloud voxelize_box(const ModelFile& model, const PointSpill& points, const Box& box,
                            std::int64_t expected_voxels) {
  constexpr std::int64_t least_piece_bytes = 1 << 17;
  const std::int64_t channels = std::ssize(model.features.point_channels);
  const std::int64_t least_rows = least_piece_bytes / (24 + 4 * channels);
  const std::int64_t rows = std::min(points.size(), std::max(2 * expected_voxels, least_rows));
  const Tensor positions = empty({rows, 3}, DType::float64);
  const Tensor features = empty({rows, channels});
  auto* piece_positions = positions.data<double>();
  auto* piece_features = features.data<float>();
  Voxelizer voxelizer(voxel_recipe(model));
  std::int64_t filled = 0;
  points.for_each([&](const SpilledPoint& point, const float* values) {
    if (!box.contains(point.voxel)) return;
    if (filled == rows) {
      voxelizer.add(positions, features);
      filled = 0;
    }
    std::ranges::copy(point.position, piece_positions + filled * 3);
    std::copy_n(values, channels, piece_features + filled++ * channels);
  });
  return voxelizer.finish(slice(positions, 0, 0, filled), slice(features, 0, 0, filled));
}

/// The points in a region and its margin.
struct Part {
  std::unique_ptr<PointSpill> points;
  Box region;
};

/// Cuts parts until they fit. The budget, not the estimate, is what keeps the limit: a tile that
/// turns out too large is cut again.
class Tiler {
 public:
  Tiler(const TileJob& job, ScoreSpill& scores)
      : job_(job), model_(file_of(job.runner.model())), scores_(scores) {}

  TileCounts run(std::unique_ptr<PointSpill> points) {
    parts_.push_back({std::move(points), Box::everywhere()});
    while (!parts_.empty()) {
      const Part part = std::move(parts_.back());
      parts_.pop_back();
      const Census census(*part.points, part.region, job_.field);
      if (census.core.is_empty()) continue;
      if (census.voxels() > 2 * probe_voxels) probe(*part.points, census);
      const bool is_least = is_one_block(census.core, job_.field);
      if ((is_least || census.voxels() <= capacity()) && score(*part.points, census)) continue;
      probe(*part.points, census);
      const std::int64_t densest = is_least ? census.voxels() : densest_block(census, job_.field);
      if (is_least || densest > capacity()) fail_limit_too_small(missing_for(densest));
      cut(*part.points, census);
    }
    return counts_;
  }

 private:
  double room() const { return static_cast<double>(job_.limit - job_.budget.in_use()); }

  std::int64_t capacity() const {
    return static_cast<std::int64_t>(std::min(room() / bytes_per_voxel_, most_voxels));
  }

  /// With room for a tile to be more than its margin.
  double missing_for(std::int64_t voxels) const {
    return 1.5 * bytes_per_voxel_ * static_cast<double>(voxels) - room();
  }

  /// Runs the model on the points in `box`, and keeps the scores of those in `core`. Returns the
  /// number of voxels, or nothing if the memory ran out.
  std::optional<std::int64_t> try_to_run(const PointSpill& points, const Box& box, const Box& core,
                                         std::int64_t expected_voxels) {
    job_.budget.restart(job_.limit);
    try {
      const VoxelizedCloud voxels = voxelize_box(model_, points, box, expected_voxels);
      const Device device = job_.runner.device();
      const Tensor scores =
          job_.runner.run(voxels.coordinates_on(device), voxels.features.to(device), {.batches = 1})
              .scores.to(Device());
      if (!core.is_empty()) keep_scores(points, core, voxels.coordinates, scores);
      return voxels.coordinates.rows();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      return std::nullopt;
    }
  }

  /// After a run, when only what the model keeps, such as packed weights, is still in use.
  void learn(std::int64_t voxels) {
    const auto bytes = static_cast<double>(job_.budget.peak() - job_.budget.in_use());
    bytes_per_voxel_ = std::max(bytes / static_cast<double>(voxels), 1.0);
  }

  /// Finds what a voxel takes by running a few, once.
  void probe(const PointSpill& points, const Census& census) {
    if (std::exchange(has_probed_, true)) return;
    const double least = bytes_per_voxel_;
    for (std::int64_t wanted = probe_voxels; wanted > 0; wanted /= 8) {
      const auto size =
          try_to_run(points, census.patch(wanted), {}, std::min(wanted, census.voxels()));
      if (!size) continue;
      learn(*size);
      bytes_per_voxel_ = std::max(bytes_per_voxel_, least);
      return;
    }
    fail_limit_too_small(std::nullopt);
  }

  bool score(const PointSpill& points, const Census& census) {
    const auto size =
        try_to_run(points, job_.field.with_margin(census.core), census.core, census.voxels());
    if (!size) {
      bytes_per_voxel_ =
          std::max(bytes_per_voxel_, 1.25 * room() / static_cast<double>(census.voxels()));
      return false;
    }
    if (*size >= std::min(probe_voxels, capacity() / 2)) learn(*size);
    job_.on_progress(scored_points_);
    return true;
  }

  void keep_scores(const PointSpill& points, const Box& core, const sparse::Coordinates& voxels,
                   const Tensor& scores) {
    const auto* values = scores.data<float>();
    const std::int64_t channels = scores.shape(1);
    const CellLookup lookup = CoordinateSet::of(voxels).lookup(current_stream(Device()));
    std::vector<bool> is_used(voxels.rows());
    points.for_each([&](const SpilledPoint& point, const float* /*channels*/) {
      if (point.row < 0 || !core.contains(point.voxel)) return;
      const std::int32_t row = lookup.find({{0, point.voxel[0], point.voxel[1], point.voxel[2]}});
      scores_.add(point.row, values + row * channels);
      is_used[row] = true;
      ++scored_points_;
    });
    ++counts_.tiles;
    counts_.voxels += std::count(is_used.begin(), is_used.end(), true);
    counts_.computed_voxels += voxels.rows();
  }

  void cut(const PointSpill& points, const Census& census) {
    // The sample is noisy, and voxels differ in what they take.
    const TilePlan plan(census, job_.field, capacity() - capacity() / 16);
    const std::size_t first = parts_.size();
    for (const Box& tile : plan.tiles()) {
      parts_.push_back({std::make_unique<PointSpill>(model_, job_.spill_folder), tile});
    }
    const Box needed = job_.field.with_margin(census.core);
    points.for_each([&](const SpilledPoint& point, const float* channels) {
      if (!needed.contains(point.voxel)) return;
      plan.for_each_tile(point.voxel,
                         [&](int tile) { parts_[first + tile].points->add(point, channels); });
    });
    const std::span added = std::span(parts_).subspan(first);
    for (const Part& part : added) part.points->finish();
    // The fullest goes first, so that a limit that is too small shows soon.
    std::ranges::stable_sort(added, {}, [](const Part& part) { return part.points->size(); });
  }

  const TileJob& job_;
  const ModelFile& model_;
  ScoreSpill& scores_;
  std::vector<Part> parts_;
  double bytes_per_voxel_ = 1;
  bool has_probed_ = false;
  std::int64_t scored_points_ = 0;
  TileCounts counts_;
};

}  // namespace

TileCounts run_tiles(const TileJob& job, std::unique_ptr<PointSpill> points, ScoreSpill& scores) {
  return Tiler(job, scores).run(std::move(points));
}

void fail_limit_too_small(std::optional<double> missing) {
  const auto megabytes = static_cast<std::int64_t>(std::ceil(missing.value_or(0) / 1e7)) * 10;
  fail(ErrorKind::out_of_memory,
       "the memory limit is too small for one tile and its margin; raise it",
       missing ? join_text(" by ", megabytes, " MB or more") : "");
}

}  // namespace pumice::detail
