#pragma once

#include <memory>

#include <pumice/model.hpp>

#include "survey/memory_budget.hpp"
#include "survey/point_spill.hpp"
#include "survey/score_spill.hpp"

namespace pumice::detail {

struct TileJob {
  const Runner& runner;
  /// With `classes_only`, a point's scores are its class, and then its confidence if that is
  /// wanted.
  RunOptions options;
  const ReceptiveField& field;
  MemoryBudget& budget;
  /// The most bytes for all tensors together.
  std::int64_t limit = 0;
  /// Takes the number of points that have their scores.
  std::function<void(std::int64_t points)> on_progress;
};

struct TileCounts {
  std::int64_t tiles = 0;
  /// The voxels with a point that got a score.
  std::int64_t voxels = 0;
  /// The voxels that the model ran on, margins included.
  std::int64_t computed_voxels = 0;
  /// The points whose scores are all finite.
  std::int64_t finite_points = 0;
};

/// Scores every point but the neighbours', in tiles as large as the limit allows.
TileCounts run_tiles(const TileJob& job, std::unique_ptr<PointSpill> points, ScoreSpill& scores);

/// `missing` is the bytes by which the limit should rise, if that is known.
[[noreturn]] void fail_limit_too_small(std::optional<double> missing);

}  // namespace pumice::detail
