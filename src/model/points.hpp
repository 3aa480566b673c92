#pragma once

// Takes a cloud through a model's recipe, on a device.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/model_file.hpp"

namespace pumice::detail {

/// A cell is computed in float64, so a device without it leaves voxelizing to the host.
inline Device voxelizing_device(Device device) {
  return device_info(device).has_float64 ? device : Device();
}

/// That of the weights and activations.
inline DType activation_dtype(Precision precision) {
  return precision == Precision::float16    ? DType::float16
         : precision == Precision::bfloat16 ? DType::bfloat16
                                            : DType::float32;
}

inline RealRows real_rows(const Tensor& matrix) {
  return {matrix.data(), matrix.strides()[0], matrix.dtype() == DType::float64};
}

/// A sensor's frame, on a device.
struct UnpackedPoints {
  /// [points, 3].
  Tensor positions;
  /// float32 [points, point channels], with the values of the fields that were found.
  Tensor features;
  FoundFields found;
  /// Comes before the recipe's steps.
  std::optional<PositionStep> crop{};
};

/// The points that take no part in a run, by reason.
struct LeftOut {
  std::int64_t not_finite = 0;
  std::int64_t withheld = 0;
  std::int64_t noise = 0;
  std::int64_t outside = 0;
};

/// A cloud's points after the recipe's first steps, ready to be put in voxels. `dtype` is that of
/// the network's activations, which must be able to hold the features. `units` is as in
/// `RunOptions`. The device must have float64.
class PreparedPoints {
 public:
  /// Neither waits. The second uploads the rows as they are, and the host reads only a sample.
  PreparedPoints(const ModelFile& model, const PointCloud& cloud, Device device, DType dtype,
                 std::string_view units);
  PreparedPoints(const ModelFile& model, const Tensor& points, Device device, DType dtype,
                 std::string_view units);
  /// Leaves out a point that the grid or the network cannot hold, where the others throw.
  PreparedPoints(const ModelFile& model, UnpackedPoints points, DType dtype);

  /// Waits, and sets `left_out`. Messages number the points from `first_point`.
  void count(std::int64_t first_point);
  /// Takes the rest of the recipe, and sets `left_out`. Waits once if the grid has a range, and
  /// otherwise twice.
  VoxelizedCloud voxelize();
  /// The points of the voxels beyond the cap. Waits.
  std::int64_t capped_points() const { return read_counts().capped; }

  /// [points, 3]. The x of a point that is left out is NaN, so it is in no voxel.
  Tensor positions;
  /// float32 [points, point channels].
  Tensor features;
  LeftOut left_out{};
  std::vector<std::string> warnings;

 private:
  void read_cloud(const PointCloud& cloud, std::string_view units);
  void read_array(const Tensor& points, std::string_view units);
  void prepare_copies(FoundFields found, std::vector<PositionStep> steps);
  void prepare(const Tensor& given_positions, const Tensor& fields, std::vector<PositionStep> steps,
               const std::vector<ChannelSource>& channels);
  PointCounts read_counts() const;
  void take_counts(const PointCounts& counts, std::int64_t first_point);

  const ModelFile& model_;
  Device device_;
  DType dtype_;
  bool skips_wild_points_ = false;
  /// On the device: the counts, and then what the kernels read of the recipe.
  Tensor plan_;
};

}  // namespace pumice::detail
