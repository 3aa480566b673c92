#pragma once

#include <memory>

#include <pumice/model.hpp>

#include "survey/memory_budget.hpp"
#include "survey/spills.hpp"

namespace pumice::detail {

struct TileJob {
  const Runner& runner;
  const ReceptiveField& field;
  MemoryBudget& budget;
  /// The most bytes for all tensors together.
  std::int64_t limit = 0;
  std::filesystem::path spill_folder;
  /// Takes the number of points that have their scores.
  std::function<void(std::int64_t points)> on_progress;
};

struct TileCounts {
  std::int64_t tiles = 0;
  /// The voxels with a point that got a score.
  std::int64_t voxels = 0;
  /// The voxels that the model ran on, margins included.
  std::int64_t computed_voxels = 0;
};

/// Scores every point but the neighbours', in tiles as large as the limit allows.
TileCounts run_tiles(const TileJob& job, std::unique_ptr<PointSpill> points, ScoreSpill& scores);

/// `missing` is the bytes by which the limit should rise, if that is known.
[[noreturn]] void fail_limit_too_small(std::optional<double> missing);

}  // namespace pumice::detail
