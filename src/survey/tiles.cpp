#include "survey/tiles.hpp"

#include <cmath>
#include <utility>

#include <pumice/views.hpp>

#include "survey/tile_plan.hpp"

namespace pumice::detail {
namespace {

/// Beyond this size, the margins are too small a part of a tile to be worth saving.
constexpr double max_tile_voxels = 1 << 25;
/// The size of the trial that measures the memory for each voxel. A smaller one predicts badly.
constexpr std::int64_t trial_voxels = 1 << 14;
/// The points whose voxels are looked up at once.
constexpr std::int64_t most_lookups = 1 << 17;

/// Voxelizes the points in a box, in pieces sized by the number of voxels that it is expected to
/// have. So the memory grows with the voxels alone, however many points each holds.
VoxelizedCloud voxelize_box(const ModelFile& model, const PointSpill& points, const Box& box,
                            std::int64_t expected_voxels, Device device) {
  constexpr std::int64_t least_piece_bytes = 1 << 17;
  const std::int64_t channels = std::ssize(model.features.point_channels);
  const std::int64_t least_rows = least_piece_bytes / (24 + 4 * channels);
  const std::int64_t rows = std::min(points.size(), std::max(2 * expected_voxels, least_rows));
  const Tensor positions = empty({rows, 3}, DType::float64);
  const Tensor features = empty({rows, channels});
  auto* piece_positions = positions.data<double>();
  auto* piece_features = features.data<float>();
  Voxelizer voxelizer(model.recipe.voxels);
  std::int64_t filled = 0;
  points.for_each([&](const SpilledPoint& point, const float* values) {
    if (!box.contains(point.voxel)) return;
    if (filled == rows) {
      voxelizer.add(positions.to(device), features.to(device));
      filled = 0;
    }
    std::ranges::copy(point.position, piece_positions + filled * 3);
    std::copy_n(values, channels, piece_features + filled++ * channels);
  });
  return voxelizer.finish(slice(positions, 0, 0, filled).to(device),
                          slice(features, 0, 0, filled).to(device));
}

/// The points in a region and its margin.
struct PendingTile {
  std::unique_ptr<PointSpill> points;
  Box box;
};

/// Cuts tiles until they fit, and runs them. The estimate of their memory is only a guide: the
/// budget enforces the limit, and a tile that exceeds it is cut again.
class Tiler {
 public:
  Tiler(const TileJob& job, ScoreSpill& scores)
      : job_(job), model_(file_of(job.runner.model())), scores_(scores) {}

  TileCounts run(std::unique_ptr<PointSpill> points) {
    pending_.push_back({std::move(points), Box::everywhere()});
    while (!pending_.empty()) {
      const PendingTile next = std::move(pending_.back());
      pending_.pop_back();
      const SampledRegion region(*next.points, next.box, job_.field);
      if (region.core.is_empty()) continue;
      if (region.voxels() > 2 * trial_voxels) run_trial(*next.points, region);
      const bool cannot_cut = is_one_block(region.core, job_.field);
      if ((cannot_cut || region.voxels() <= capacity()) && score(*next.points, region)) continue;
      run_trial(*next.points, region);
      const std::int64_t densest = cannot_cut ? region.voxels() : densest_block(region, job_.field);
      if (cannot_cut || densest > capacity()) fail_limit_too_small(missing_bytes(densest));
      cut(*next.points, region);
    }
    return counts_;
  }

 private:
  double free_bytes() const { return static_cast<double>(job_.limit - job_.budget.in_use()); }

  std::int64_t capacity() const {
    return static_cast<std::int64_t>(std::min(free_bytes() / bytes_per_voxel_, max_tile_voxels));
  }

  /// The bytes that are missing to run so many voxels, and half as many again for a useful core.
  double missing_bytes(std::int64_t voxels) const {
    return 1.5 * bytes_per_voxel_ * static_cast<double>(voxels) - free_bytes();
  }

  /// Runs the model on the points in `box`, and keeps the scores of those in `core`. Returns the
  /// number of voxels, or nothing if the memory ran out.
  std::optional<std::int64_t> try_to_run(const PointSpill& points, const Box& box, const Box& core,
                                         std::int64_t expected_voxels) {
    job_.budget.restart(job_.limit);
    try {
      const Device device = job_.runner.device();
      const VoxelizedCloud voxels =
          voxelize_box(model_, points, box, expected_voxels, voxelizing_device(device));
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

  /// Call it after a run, when only the model's own data, such as packed weights, is still in use.
  void update_estimate(std::int64_t voxels) {
    const auto bytes = static_cast<double>(job_.budget.peak() - job_.budget.in_use());
    bytes_per_voxel_ = std::max(bytes / static_cast<double>(voxels), 1.0);
  }

  /// Measures the memory for each voxel on a small patch. Only the first call does anything.
  void run_trial(const PointSpill& points, const SampledRegion& region) {
    if (std::exchange(has_run_trial_, true)) return;
    const double least = bytes_per_voxel_;
    for (std::int64_t wanted = trial_voxels; wanted > 0; wanted /= 8) {
      const auto size =
          try_to_run(points, region.patch(wanted), {}, std::min(wanted, region.voxels()));
      if (!size) continue;
      update_estimate(*size);
      bytes_per_voxel_ = std::max(bytes_per_voxel_, least);
      return;
    }
    fail_limit_too_small(std::nullopt);
  }

  bool score(const PointSpill& points, const SampledRegion& region) {
    const auto size =
        try_to_run(points, job_.field.with_margin(region.core), region.core, region.voxels());
    if (!size) {
      bytes_per_voxel_ =
          std::max(bytes_per_voxel_, 1.25 * free_bytes() / static_cast<double>(region.voxels()));
      return false;
    }
    if (*size >= std::min(trial_voxels, capacity() / 2)) update_estimate(*size);
    job_.on_progress(scored_points_);
    return true;
  }

  void keep_scores(const PointSpill& points, const Box& core, const sparse::Coordinates& voxels,
                   const Tensor& scores) {
    const auto* values = scores.data<float>();
    const std::int64_t channels = scores.shape(1);
    // The first lookup takes the most memory, so a tile that runs out has kept no score yet.
    const Tensor cells = empty({std::min(voxels.rows(), most_lookups), 4}, DType::int32);
    std::vector<std::int64_t> waiting;
    std::vector<bool> is_used(voxels.rows());
    const auto look_up = [&] {
      const Tensor queries = slice(cells, 0, 0, std::ssize(waiting)).to(voxels.device());
      const Tensor rows = voxels.find(queries).to(Device());
      const auto* row = rows.data<std::int32_t>();
      for (const std::int64_t point : waiting) {
        scores_.add(point, values + *row * channels);
        is_used[*row++] = true;
      }
      scored_points_ += std::ssize(waiting);
      waiting.clear();
    };
    auto* cell = cells.data<std::int32_t>();
    points.for_each([&](const SpilledPoint& point, const float* /*channels*/) {
      if (point.row < 0 || !core.contains(point.voxel)) return;
      cell[4 * waiting.size()] = 0;
      std::ranges::copy(point.voxel, cell + 4 * waiting.size() + 1);
      waiting.push_back(point.row);
      if (std::ssize(waiting) == cells.shape(0)) look_up();
    });
    look_up();
    ++counts_.tiles;
    counts_.voxels += std::count(is_used.begin(), is_used.end(), true);
    counts_.computed_voxels += voxels.rows();
  }

  void cut(const PointSpill& points, const SampledRegion& region) {
    // Leave some slack, since the sample is noisy and voxels differ in the memory that they need.
    const TilePlan plan(region, job_.field, capacity() - capacity() / 16);
    const std::size_t first = pending_.size();
    for (const Box& tile : plan.tiles()) {
      pending_.push_back({std::make_unique<PointSpill>(model_, job_.spill_folder), tile});
    }
    const Box needed = job_.field.with_margin(region.core);
    points.for_each([&](const SpilledPoint& point, const float* channels) {
      if (!needed.contains(point.voxel)) return;
      plan.for_each_tile(point.voxel,
                         [&](int tile) { pending_[first + tile].points->add(point, channels); });
    });
    const std::span added = std::span(pending_).subspan(first);
    for (const PendingTile& tile : added) tile.points->finish();
    // The fullest tile runs first, so that a limit that is too small is reported early.
    std::ranges::stable_sort(added, {},
                             [](const PendingTile& tile) { return tile.points->size(); });
  }

  const TileJob& job_;
  const ModelFile& model_;
  ScoreSpill& scores_;
  std::vector<PendingTile> pending_;
  double bytes_per_voxel_ = 1;
  bool has_run_trial_ = false;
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
