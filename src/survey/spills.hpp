#pragma once

// Temporary files ("spills") that hold the points and the scores of a run in tiles.

#include <functional>
#include <string>
#include <vector>

#include "io/spill_file.hpp"
#include "model/points.hpp"
#include "sparse/voxel_grid.hpp"
#include "survey/receptive_field.hpp"

namespace pumice::detail {

/// A point whose values are all finite. In a spill, the model's point channels follow it.
struct SpilledPoint {
  /// Its row in the input, or -1 for a neighbour's point, which gets no score.
  std::int64_t row = 0;
  std::array<double, 3> position{};
  Voxel voxel{};
};

using PointSink = std::function<void(const SpilledPoint& point, const float* channels)>;

/// Calls `sink` for each usable point of a piece that starts at `first_row`, and counts the others.
LeftOut for_each_usable_point(const ModelFile& model, DType dtype, const PointCloud& piece,
                              std::string_view units, std::int64_t first_row,
                              const PointSink& sink);

/// A list of points on disk, in the order in which they were added.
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

/// Takes rows of scores in any order, and gives them back in the input's. Each chunk of rows has
/// a region of the file, which is filled as they come and sorted when it is read.
class ScoreSpill {
 public:
  ScoreSpill(std::int64_t rows, std::int64_t channels, std::int64_t chunk_bytes,
             const std::filesystem::path& folder);

  /// Adding rows in ascending order is fastest.
  void add(std::int64_t row, const float* scores);
  /// float32 [count, channels], with NaN for a row that was not added.
  Tensor read(std::int64_t first, std::int64_t count);
  std::int64_t chunk_rows() const { return chunk_rows_; }

 private:
  void flush();
  void load_chunk(std::int64_t chunk);

  std::int64_t channels_;
  std::int64_t record_bytes_;
  std::int64_t chunk_rows_;
  SpillFile file_;
  /// The number of records in each chunk's region.
  std::vector<std::int32_t> filled_;
  std::string pending_;
  std::int64_t pending_chunk_ = 0;
  std::vector<float> loaded_;
  std::int64_t loaded_chunk_ = -1;
};

}  // namespace pumice::detail
