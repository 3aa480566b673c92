#pragma once

// The points and the scores of a run in tiles, on disk.

#include <functional>
#include <string>
#include <vector>

#include "io/spill_file.hpp"
#include "model/model_file.hpp"
#include "sparse/voxel_grid.hpp"
#include "survey/receptive_field.hpp"

namespace pumice::detail {

/// A usable point. In a spill, the values of the model's point channels follow it.
struct SpilledPoint {
  /// Its row in the input, or -1 for a neighbour's point, which gets no score.
  std::int64_t row = 0;
  std::array<double, 3> position{};
  Voxel voxel{};
};

using PointSink = std::function<void(const SpilledPoint& point, const float* channels)>;

/// Passes on each usable point of a piece that starts at `first_row`. Returns how many are not.
std::int64_t for_each_usable_point(const ModelFile& model, DType dtype, const PointCloud& piece,
                                   std::int64_t first_row, const PointSink& sink);

/// A list of points, which keeps their order.
class PointSpill {
 public:
  PointSpill(const ModelFile& model, const std::filesystem::path& folder);

  std::int64_t size() const { return file_.size() / record_bytes_; }
  void add(const SpilledPoint& point, const float* channels);
  /// Call it after the last `add`.
  void finish();

  void for_each(const PointSink& sink) const;
  SpilledPoint at(std::int64_t index) const;

 private:
  SpilledPoint load_point(const char* record) const;

  const ModelFile& model_;
  VoxelGrid<double> grid_;
  std::int64_t record_bytes_;
  SpillFile file_;
  std::string pending_;
};

/// Takes rows of scores in any order, and gives them back in the input's. Each run of rows has a
/// region of the file, which is filled as they come and sorted when it is read.
class ScoreSpill {
 public:
  ScoreSpill(std::int64_t rows, std::int64_t channels, std::int64_t run_bytes,
             const std::filesystem::path& folder);

  /// Fastest where the rows ascend.
  void add(std::int64_t row, const float* scores);
  /// float32 [count, channels], with NaN for a row that was not added.
  Tensor read(std::int64_t first, std::int64_t count);
  std::int64_t run_rows() const { return run_rows_; }

 private:
  void flush();
  void load_run(std::int64_t run);

  std::int64_t channels_;
  std::int64_t record_bytes_;
  std::int64_t run_rows_;
  SpillFile file_;
  /// The records in each region.
  std::vector<std::int32_t> filled_;
  std::string pending_;
  std::int64_t pending_run_ = 0;
  std::vector<float> loaded_;
  std::int64_t loaded_run_ = -1;
};

}  // namespace pumice::detail
