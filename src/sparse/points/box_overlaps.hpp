#pragma once

// Rotated IoU and non-maximum suppression.

#include <string_view>

#include <pumice/tensor.hpp>

#include "kernels/detection/suppression.hpp"
#include "sparse/points/structs.hpp"

namespace pumice::detail {

/// In one list. Suppression takes a bit for each pair of them.
inline constexpr int most_candidates = 1 << 16;

/// `boxes` is float32 [count, columns].
void make_footprints(std::string_view op, const Stream& stream, const Tensor& boxes,
                     BoxLayout layout, Footprint* footprints);

/// float32 [first, second]: the IoU of each pair of float32 boxes. It is that of their volumes in
/// the `camera` layout, and otherwise that of their footprints.
Tensor measure_overlaps(std::string_view op, const Tensor& first, const Tensor& second,
                        BoxLayout layout);

/// Takes float32 boxes, best first, and gives the int64 positions of those that are kept. Waits.
Tensor suppress_boxes(std::string_view op, const Tensor& boxes, BoxLayout layout, float iou);

/// Holds lists of boxes for a kernel to fill, and then suppresses them.
class Suppressor {
 public:
  /// `groups` holds BoxGroups. Each list has room for `capacity` boxes, which is at least 1.
  Suppressor(std::string_view op, const Stream& stream, const Tensor& groups, std::int64_t batches,
             int capacity);

  const BoxLists& lists() const { return work_.lists; }
  std::int64_t slots() const { return list_count_ * work_.lists.capacity; }
  /// A kernel sets this to 1 to make `keep` throw.
  std::int32_t* has_nan() const { return work_.totals + list_count_; }

  /// The first `columns` floats of the slots' `rows`, for the boxes that are kept. Waits once.
  Tensor keep(RowArray<const float> rows, int columns, float margin) const;

 private:
  std::string_view op_;
  const Stream& stream_;
  std::int64_t list_count_;
  /// Each list's total, the flag for a NaN, and each list's count.
  Tensor counters_;
  Tensor footprints_;
  Tensor overlaps_;
  Tensor verdicts_;
  Suppression work_{};
};

}  // namespace pumice::detail
