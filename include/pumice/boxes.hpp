#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <pumice/export.hpp>
#include <pumice/tensor.hpp>

namespace pumice {

class OutputFile;

/// An upright box around an object, in metres, in the frame of the cloud.
struct Box {
  /// The centre.
  float x = 0;
  float y = 0;
  float z = 0;
  /// The size along the heading, across it, and along z.
  float length = 0;
  float width = 0;
  float height = 0;
  /// The heading, in radians from x towards y.
  float yaw = 0;
  float score = 0;
  std::int32_t class_index = 0;
  /// In metres a second, or 0 if the model gives no velocity.
  float vx = 0;
  float vy = 0;
  /// Always 0 in a run from points.
  std::int32_t batch = 0;
};

/// What a detector found, in its own order.
struct Boxes {
  std::vector<Box> rows;
  /// By `class_index`. A class without a name here is written as "class_N".
  std::vector<std::string> class_names;
  bool has_velocity = false;
};

// Both write x, y, z, length, width, height, yaw, score and the class's name; then vx and vy if the
// boxes have a velocity; then the batch if any is not 0. The caller commits the file.

/// A header, and a line for each box. A name that a spreadsheet would take for a formula gets an
/// apostrophe in front.
PUMICE_API void write_boxes_csv(OutputFile& file, const Boxes& boxes);
/// A list with an object for each box. A number that is not finite is null.
PUMICE_API void write_boxes_json(OutputFile& file, const Boxes& boxes);

namespace detail {

/// That of any index, whether the boxes name it or not.
PUMICE_API std::string name_of_class(const Boxes& boxes, std::int32_t index);

/// Reads an output of `OutputKind::boxes`. Waits.
PUMICE_API Boxes read_boxes(const Tensor& table, const std::vector<std::string>& class_names);

}  // namespace detail
}  // namespace pumice
