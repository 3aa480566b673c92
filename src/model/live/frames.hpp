#pragma once

// Checks a frame's layout, and unpacks its points.

#include <pumice/live.hpp>

#include "model/points.hpp"

namespace pumice::detail {

struct RangeCrop {
  double least = 0;
  double most = std::numeric_limits<double>::infinity();
};

/// The number of points. Throws if the layout does not fit the bytes.
std::int64_t check_layout(const Frame& frame);

/// Takes a checked frame. `device` is the runner's, and the result is on its voxelizing device.
/// Waits only if the frame is on the device, and the model needs to see a sample.
UnpackedPoints unpack(const ModelFile& model, const Frame& frame, Device device, RangeCrop crop);

}  // namespace pumice::detail
