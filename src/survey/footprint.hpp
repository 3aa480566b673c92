#pragma once

#include <map>
#include <vector>

#include <pumice/survey.hpp>

#include "survey/usable_points.hpp"

namespace pumice::detail {

inline Box box_of(const CellExtent& e) { return {{e[0], e[1], e[2]}, {e[3], e[4], e[5]}}; }

inline CellExtent extent_of(const Box& box) {
  return {box.low[0], box.low[1], box.low[2], box.high[0], box.high[1], box.high[2]};
}

/// Finds the clusters of a file's points in one pass and in bounded memory, on a coarse grid. One
/// box around them all would stretch to each stray point, and so overlap every other file.
class ClusterFinder {
 public:
  ClusterFinder(const ModelFile& model, const ReceptiveField& field);

  void add(const SpilledPoint& point, const float* channels);
  /// Sets the footprint's `boxes` and `points`.
  void finish(Footprint& footprint);

 private:
  /// The points in a cell of the grid, or in a cluster of cells.
  struct Group {
    Box box;
    std::int64_t count = 0;
    /// As in `Footprint::points`. Empty once they have been given up.
    std::vector<double> points;

    bool has_points() const { return count == 0 || !points.empty(); }
    void include(const Group& other);
  };

  void coarsen();
  void give_up_points();
  std::vector<Group> find_clusters() const;

  std::int64_t channels_;
  /// A cell's side is 2 to this power, in voxels.
  int shift_ = 0;
  std::map<Voxel, Group> cells_;
  /// The previous point's cell, which is mostly the next one's too.
  std::pair<const Voxel, Group>* recent_ = nullptr;
  std::int64_t kept_values_ = 0;
};

}  // namespace pumice::detail
