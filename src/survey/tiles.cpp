#include "survey/tiles.hpp"

#include <atomic>
#include <cmath>
#include <utility>

#include <pumice/views.hpp>

#include "io/parallel.hpp"
#include "survey/tile_plan.hpp"

namespace pumice::detail {
namespace {

/// Beyond this size, the margins are too small a part of a tile to be worth saving.
constexpr double max_tile_voxels = 1 << 25;
/// The size of the trial that measures the memory for each voxel. A smaller one predicts badly.
constexpr std::int64_t trial_voxels = 1 << 14;
/// A tile with fewer of its region's sampled voxels gets a sample of its own.
constexpr std::int64_t least_sampled = 1 << 10;

/// Voxelizes the points in a box, in pieces sized by the number of voxels that it is expected to
/// have. So the memory grows with the voxels alone, however many points each holds.
VoxelizedCloud voxelize_box(const ModelFile& model, const PointSpill& points, const Box& box,
                            std::int64_t expected_voxels, Device device) {
  const std::int64_t channels = std::ssize(model.features.point_channels);
  const std::int64_t rows =
      std::min(points.scanned_points(box), std::max(2 * expected_voxels, points.batch_points()));
  const Tensor positions = empty({rows, 3}, DType::float64);
  const Tensor features = empty({rows, channels});
  auto* piece_positions = positions.data<double>();
  auto* piece_features = features.data<float>();
  Voxelizer voxelizer(model.recipe.voxels);
  std::int64_t filled = 0;
  const auto on_device = [&](const Tensor& values) {
    return slice(values, 0, 0, filled).to(device);
  };
  points.scan(box, [&](std::span<const PointBatch> round) {
    while (!round.empty()) {
      // The batches that the piece has room for, and the row at which each starts.
      std::vector<std::int64_t> starts;
      for (const PointBatch& batch : round) {
        if (filled + std::ssize(batch.points) > rows) break;
        starts.push_back(std::exchange(filled, filled + std::ssize(batch.points)));
      }
      for_each_task(std::ssize(starts), points.threads(), [&](std::int64_t task, int /*slot*/) {
        double* position = piece_positions + starts[task] * 3;
        for (const SpilledPoint& point : round[task].points) {
          position = std::ranges::copy(point.position, position).out;
        }
        std::ranges::copy(round[task].channels, piece_features + starts[task] * channels);
      });
      round = round.subspan(starts.size());
      if (round.empty()) return;
      voxelizer.add(on_device(positions), on_device(features));
      filled = 0;
    }
  });
  return voxelizer.finish(on_device(positions), on_device(features));
}

/// float32 [voxels, channels] on the host, as `TileJob::options` describes them.
Tensor scores_to_keep(const Prediction& prediction) {
  if (!prediction.picked_classes) return prediction.scores.to(Device());
  const Tensor& classes = *prediction.picked_classes;
  const Tensor scores = empty({classes.size(), prediction.picked_confidence ? 2 : 1},
                              DType::float32, classes.device());
  select(scores, 1, 0).assign(classes);
  if (prediction.picked_confidence) select(scores, 1, 1).assign(*prediction.picked_confidence);
  return scores.to(Device());
}

struct PendingTile {
  /// Holds the points in the box and its margin, and maybe others.
  std::shared_ptr<PointSpill> points;
  Box box;
  /// By the sample of the region that it was cut from.
  std::int64_t expected_voxels = 0;
  /// Whether that is a good guess, and the box has points to score.
  bool is_known = false;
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
      const bool should_fit = next.is_known && next.expected_voxels <= capacity();
      if (should_fit && score(*next.points, next.box, next.expected_voxels)) continue;
      const SampledRegion region(*next.points, next.box, job_.field);
      if (region.core.is_empty()) continue;
      if (region.voxels() > 2 * trial_voxels) run_trial(*next.points, region);
      const bool cannot_cut = is_one_block(region.core, job_.field);
      if ((cannot_cut || region.voxels() <= capacity()) &&
          score(*next.points, region.core, region.voxels()))
        continue;
      run_trial(*next.points, region);
      const std::int64_t densest = cannot_cut ? region.voxels() : densest_block(region, job_.field);
      if (cannot_cut || densest > capacity()) fail_limit_too_small(missing_bytes(densest));
      cut(next.points, region);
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
      const Tensor scores = scores_to_keep(
          job_.runner.run(voxels.coordinates_on(device), voxels.features.to(device), job_.options));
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

  bool score(const PointSpill& points, const Box& core, std::int64_t voxels) {
    const auto size = try_to_run(points, job_.field.with_margin(core), core, voxels);
    if (!size) {
      bytes_per_voxel_ =
          std::max(bytes_per_voxel_, 1.25 * free_bytes() / static_cast<double>(voxels));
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
    // Each lookup takes the same memory, so a tile that runs out has kept no score yet.
    const std::int64_t room = points.batch_points();
    const Tensor cells = zeros({points.threads() * room, 4}, DType::int32);
    const Tensor is_used = zeros({voxels.rows()}, DType::uint8);
    auto* const used = is_used.data<std::uint8_t>();
    points.scan(core, [&](std::span<const PointBatch> round) {
      for_each_task(std::ssize(round), points.threads(), [&](std::int64_t task, int /*slot*/) {
        std::int32_t* cell = cells.data<std::int32_t>() + task * room * 4;
        for (const SpilledPoint& point : round[task].points) {
          cell = std::ranges::copy(point.voxel, cell + 1).out;
        }
      });
      const Tensor rows = voxels.find(cells.to(voxels.device())).to(Device());
      run_fallible_tasks(std::ssize(round), points.threads(), [&](std::int64_t task) {
        const std::int32_t* row = rows.data<std::int32_t>() + task * room;
        std::vector<ScoreSpill::Row> kept;
        kept.reserve(round[task].points.size());
        std::int64_t finite = 0;
        for (const SpilledPoint& point : round[task].points) {
          const std::int32_t voxel = *row++;
          if (point.row < 0) continue;
          const float* own = values + voxel * channels;
          kept.push_back({point.row, own});
          finite +=
              std::all_of(own, own + channels, [](float v) { return std::isfinite(v); }) ? 1 : 0;
          std::atomic_ref(used[voxel]).store(1, std::memory_order_relaxed);
        }
        scores_.add(kept);
        scored_points_ += std::ssize(kept);
        std::atomic_ref(counts_.finite_points) += finite;
      });
    });
    ++counts_.tiles;
    counts_.voxels += std::count(used, used + voxels.rows(), 1);
    counts_.computed_voxels += voxels.rows();
  }

  void cut(const std::shared_ptr<PointSpill>& points, const SampledRegion& region) {
    // Leave some slack, since the sample is noisy and voxels differ in the memory that they need.
    const TilePlan plan(region, job_.field, capacity() - capacity() / 16);
    const std::size_t first = pending_.size();
    std::int64_t scanned = 0;
    for (const Box& tile : plan.tiles()) {
      const Box wide = job_.field.with_margin(tile);
      const std::int64_t sampled = region.sampled_in(wide);
      const bool is_known = !region.has_neighbors && region.sampled_in(tile) >= least_sampled;
      pending_.push_back({points, tile, sampled * region.weight, is_known});
      scanned += points->scanned_points(wide);
    }
    const std::span added = std::span(pending_).subspan(first);
    // The tiles share the spill unless its points are in so little order that copies are quicker.
    const Box needed = job_.field.with_margin(region.core);
    if (scanned > (3 + points->threads() / 2) * points->scanned_points(needed)) {
      deal_out(*points, needed, plan, added);
    }
    // The fullest tile runs first, so that a limit that is too small is reported early.
    std::ranges::stable_sort(added, {}, &PendingTile::expected_voxels);
  }

  /// Gives each of a plan's tiles a spill of its own.
  void deal_out(const PointSpill& points, const Box& needed, const TilePlan& plan,
                std::span<PendingTile> tiles) const {
    const std::size_t channels = model_.features.point_channels.size();
    for (PendingTile& tile : tiles) tile.points = std::make_shared<PointSpill>(points.empty_copy());
    points.scan(needed, [&](std::span<const PointBatch> round) {
      for (const PointBatch& batch : round) {
        for (std::size_t i = 0; i < batch.points.size(); ++i) {
          plan.for_each_tile(batch.points[i].voxel, [&](int tile) {
            tiles[tile].points->add(batch.points[i], batch.channels.data() + i * channels);
          });
        }
      }
    });
    for (const PendingTile& tile : tiles) tile.points->finish();
  }

  const TileJob& job_;
  const ModelFile& model_;
  ScoreSpill& scores_;
  std::vector<PendingTile> pending_;
  double bytes_per_voxel_ = 1;
  bool has_run_trial_ = false;
  std::atomic<std::int64_t> scored_points_ = 0;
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
