#pragma once

// The points of a run in tiles, in temporary files.

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/spill_file.hpp"
#include "survey/usable_points.hpp"

namespace pumice::detail {

/// Some successive points of a spill.
struct PointBatch {
  std::vector<SpilledPoint> points;
  /// [points, the model's point channels].
  std::vector<float> channels;
};

/// A list of points on disk, in the order in which they were added. It is stored in batches whose
/// extents it remembers. Scanners record neighbours together, so a region needs few of them.
class PointSpill {
 public:
  /// Takes the next few batches, one for each thread.
  using RoundSink = std::function<void(std::span<const PointBatch> round)>;

  /// The threads that read or write it take about `buffer_bytes` together.
  PointSpill(const ModelFile& model, std::filesystem::path folder, std::int64_t buffer_bytes);
  /// Another with the same settings and no points.
  PointSpill empty_copy() const { return {model_, folder_, buffer_bytes_}; }

  std::int64_t size() const { return batches_.empty() ? 0 : batches_.back().end; }
  /// The most points in a batch, and the most batches in a round.
  std::int64_t batch_points() const { return batch_points_; }
  int threads() const { return threads_; }

  /// With a box, the points are a neighbour's, and only those inside it are added.
  void add(const UsablePoints& points, const std::optional<Box>& neighbors = {});
  /// The point has its voxel. Call `finish` after the last of these.
  void add(const SpilledPoint& point, const float* channels);
  void finish();

  /// Gives the points in `box`, in order.
  void scan(const Box& box, const RoundSink& sink) const;
  /// The points that a scan of `box` must read.
  std::int64_t scanned_points(const Box& box) const;
  SpilledPoint at(std::int64_t index) const;

 private:
  /// Records that are still to be written.
  struct Draft {
    std::string records;
    Box extent;
  };
  struct StoredBatch {
    Box extent;
    /// The index of its first point, and of the one after its last.
    std::int64_t first = 0;
    std::int64_t end = 0;
    std::int64_t offset = 0;
    int file = 0;
  };

  void pack(Draft& draft, const SpilledPoint& point, const float* channels) const;
  /// Lists a draft that has been appended to a file, and empties it.
  void list(Draft& draft, int file);
  SpilledPoint load_point(const char* record) const;
  void load(const StoredBatch& stored, const Box& box, std::string& records,
            PointBatch& batch) const;

  const ModelFile& model_;
  std::filesystem::path folder_;
  std::int64_t buffer_bytes_;
  PointPlacer placer_;
  std::int64_t record_bytes_;
  std::int64_t batch_points_;
  int threads_;
  /// One for each thread that has written, since the system lets only one extend a file at a time.
  std::deque<SpillFile> files_;
  std::vector<StoredBatch> batches_;
  Draft pending_;
};

}  // namespace pumice::detail
