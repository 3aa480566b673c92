#pragma once

// Runs a model on a sensor's frames, inside a program that must keep pace with them.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pumice/memory.hpp>
#include <pumice/model.hpp>

namespace pumice {
namespace detail {
class LiveState;
}  // namespace detail

/// One value of each point, as a `PointField` of ROS describes it. It need not be aligned.
struct FrameField {
  std::string_view name;
  /// In bytes, from the point's start.
  std::int64_t offset = 0;
  /// An integer, float32 or float64.
  DType dtype = DType::float32;
};

/// The caller's bytes, as a `PointCloud2` message lays them out. Positions are in metres.
struct Frame {
  std::span<const std::byte> data;
  /// Found by the names that a file's fields may have. A field "rgb" or "rgba" of 4 bytes holds
  /// packed colours, and one named "_" is padding.
  std::span<const FrameField> fields;
  /// The bytes from one point to the next.
  std::int64_t point_step = 0;
  /// The points in a row, and the rows.
  std::int64_t width = 0;
  std::int64_t height = 1;
  /// The bytes from one row to the next. 0 if rows have no padding.
  std::int64_t row_step = 0;
  bool is_bigendian = false;
  /// Whether `data` is in the memory of the runner's device, and not the host's.
  bool is_on_device = false;
};

/// Where the results go. Leave empty those that you do not want. Points are in the frame's order.
struct FrameOutputs {
  /// For each point, an index into the model's class names, or -1 if it was skipped.
  std::span<std::int32_t> classes{};
  /// For each point, that class's softmax probability, or NaN.
  std::span<float> confidence{};
  /// [points, the model's output channels]. NaN for a point that was skipped.
  std::span<float> scores{};
  /// Takes a detector's first boxes, as many as fit.
  std::span<Box> boxes{};
  /// Whether all of these are in the memory of the runner's device.
  bool is_on_device = false;
};

struct FrameReport {
  /// Those that are not finite, wild, cropped, or outside the model's own range or cap.
  std::int64_t skipped_points = 0;
  std::int64_t voxels = 0;
  /// All that were found, which may be more than were written.
  std::int64_t boxes = 0;
  /// As those of a `Prediction`.
  std::vector<std::string> warnings{};
};

struct LiveOptions {
  Device device{};
  Precision precision = Precision::float32;
  /// On `device`. Without one, the runner makes its own, and waits for it after each frame.
  std::optional<Stream> stream{};
  /// The CPU threads for each frame, the caller's among them. 0 follows `num_threads`.
  int threads = 0;
  /// The bytes to set aside on the device, apart from the model. 0 takes enough for a frame whose
  /// points all lie apart, which is more than a sensor's frames need.
  std::int64_t memory = 0;
  /// A point is skipped unless its distance from the origin is from the one to the other.
  double min_range = 0;
  double max_range = std::numeric_limits<double>::infinity();
};

/// A model with its own memory, threads and stream. It takes one frame at a time, so give each
/// thread its own, and make it on that thread. Copies share it.
class PUMICE_API LiveRunner {
 public:
  /// Warms up for frames of up to `max_points`, which takes as long as several of them. After that
  /// a frame takes no new memory from the system or the driver.
  LiveRunner(const Model& model, std::int64_t max_points, const LiveOptions& options = {});

  const Model& model() const;
  /// That which is set aside on the device, and the most of it that frames have used.
  MemoryStats memory_stats() const;

  /// Gives the results of `Runner::run` on the points that are not skipped. On return the frame may
  /// be reused, and outputs on the host are written. Those on the device are written in the order
  /// of the options' stream. After an error of any kind but `device`, the runner stays usable.
  FrameReport run(const Frame& frame, const FrameOutputs& outputs) const;

 private:
  std::shared_ptr<detail::LiveState> state_;
};

}  // namespace pumice
