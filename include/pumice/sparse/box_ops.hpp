#pragma once

#include <cstdint>

#include <pumice/tensor.hpp>

// Ops on rotated boxes, with Open3D's columns. The frame is a camera's: y points down, and an angle
// turns a box from z towards x. They take any floats, and compute in float32. A box that has no
// area, or is not finite, overlaps nothing.
namespace pumice::sparse {

/// float32 [first, second]: the IoU of each pair as seen from above. A box is the centre's x and z,
/// the sizes along x and z, and the angle.
PUMICE_API Tensor iou_bev(const Tensor& first, const Tensor& second);
/// The same for volumes. A box is x, the bottom's y, z, the sizes along x, y and z, and the angle.
PUMICE_API Tensor iou_3d(const Tensor& first, const Tensor& second);

/// The int64 indices of the boxes that greedy suppression keeps, best first. A box is the least x
/// and z and the greatest x and z before it turns, and the angle. It goes if its IoU with a better
/// one that is kept exceeds the threshold. Of equal scores, the earlier is better. It takes up to
/// 65,536 boxes, and waits for the device.
PUMICE_API Tensor nms(const Tensor& boxes, const Tensor& scores, double threshold);

struct PooledRegions {
  /// float32 [batches, boxes, samples, 3 + channels]: positions, and then features.
  Tensor features;
  /// int32 [batches, boxes]: 1 for a box without points, whose features are zeros.
  Tensor is_empty;
};

/// The first points in each box, repeated in turn if there are too few. `points` is
/// [batches, points, 3], `features` [batches, points, channels], and `boxes` [batches, boxes, 7]:
/// x, the bottom's y, z, the sizes along y, z and x, and the angle. A box ends 10 units from its
/// centre along x and z. It does not wait.
PUMICE_API PooledRegions roi_pool(const Tensor& points, const Tensor& boxes, const Tensor& features,
                                  std::int64_t samples);

}  // namespace pumice::sparse
