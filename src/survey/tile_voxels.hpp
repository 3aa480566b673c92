#pragma once

#include "survey/spills.hpp"

namespace pumice::detail {

/// What `sparse::voxelize` gives for the spilled points in a box, in memory that grows with the
/// voxels alone, however many points each holds.
class TileVoxels {
 public:
  TileVoxels(const ModelFile& model, const PointSpill& points, const Box& box);

  std::int64_t size() const { return indices_.shape(0); }
  /// int32 [voxels, 4], sorted, batch first.
  const Tensor& indices() const { return indices_; }
  /// float32 [voxels, input channels].
  const Tensor& features() const { return features_; }
  /// The row of a voxel that holds a point.
  std::int32_t row_of(const Voxel& voxel) const { return slot_of(voxel); }

 private:
  /// The batch, then the voxel.
  struct Row {
    std::int32_t batch;
    Voxel voxel;
  };

  Row* rows() const { return static_cast<Row*>(indices_.data()); }
  /// Holds the voxel's row, or -1 where that belongs.
  std::int32_t& slot_of(const Voxel& voxel) const;
  /// Moves the first `count` rows into room for `capacity`, and indexes them.
  void resize(std::int64_t count, std::int64_t capacity);
  void find_voxels(const PointSpill& points, const Box& box);
  void average(const ModelFile& model, const PointSpill& points, const Box& box);

  Tensor indices_;
  /// An open-addressed table, whose size is a power of two.
  Tensor slots_;
  Tensor features_;
};

}  // namespace pumice::detail
