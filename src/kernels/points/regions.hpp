#pragma once

// The points inside boxes. Each box counts its points in each chunk of the cloud, so that chunks
// can then list them in order without waiting for one another.

#include "kernels/detection/overlap.hpp"
#include "kernels/points/spans.hpp"

namespace pumice::detail {

/// A box in a camera's frame, where y points down.
struct Region {
  Footprint ground;
  float y;
  float half_height;
  /// A point further than this from the centre, along x or z, is outside.
  float reach;

  /// It has no branch, so that a loop over points is vectorised.
  PUMICE_HD int holds(float point_x, float point_y, float point_z) const {
    const auto within = [](float value, float limit) { return math::fabs(value) <= limit ? 1 : 0; };
    const float x = point_x - ground.x;
    const float z = point_z - ground.y;
    return within(x, reach) & within(z, reach) & within(point_y - y, half_height) &
           within(x * ground.cos_yaw + z * ground.sin_yaw, ground.half_length) &
           within(z * ground.cos_yaw - x * ground.sin_yaw, ground.half_width);
  }
};

/// What the kernels below share.
struct Regions {
  static constexpr int chunk = 128;
  /// As in Open3D, whatever a box's size.
  static constexpr float longest_reach = 10;

  /// [batches, 3, points]
  const float* positions;
  /// Each row is a batch, and each span a chunk.
  Spans points;
  /// [batches, boxes], and the same with 7 columns.
  const Footprint* footprints;
  const float* boxes;
  std::int64_t box_count;

  PUMICE_HD const float* along(std::int64_t batch, int axis) const {
    return positions + (batch * 3 + axis) * points.length;
  }
  PUMICE_HD Region region(std::int64_t batch, std::int64_t box) const {
    const std::int64_t row = batch * box_count + box;
    const float half_height = boxes[row * 7 + 3] / 2;
    return {footprints[row], boxes[row * 7 + 1] - half_height, half_height,
            lesser(footprints[row].radius * 1.001F, +longest_reach)};
  }
};

/// Item: a span of boxes and a chunk. A scan's chunk is small, so most boxes miss its bounds.
struct CountPointsInBoxes : Regions {
  /// Each row is a chunk of a batch.
  Spans box_spans;
  /// [batches, chunks, boxes]
  std::int32_t* counts;

  PUMICE_HD void operator()(std::int64_t item) const {
    const Spans::Span own = box_spans[item];
    const auto [batch, begin, end] = points[own.row];
    const float* x = along(batch, 0);
    const float* y = along(batch, 1);
    const float* z = along(batch, 2);
    constexpr float most = std::numeric_limits<float>::max();
    Point2 low{most, most};
    Point2 high{-most, -most};
    for (std::int64_t i = begin; i < end; ++i) {
      low = {lesser(low.x, x[i]), lesser(low.y, z[i])};
      high = {greater(high.x, x[i]), greater(high.y, z[i])};
    }
    for (std::int64_t box = own.begin; box < own.end; ++box) {
      const Region inside = region(batch, box);
      const Footprint& ground = inside.ground;
      const float gap = greater(greater(low.x - ground.x, ground.x - high.x),
                                greater(low.y - ground.y, ground.y - high.y));
      int count = 0;
      if (gap <= inside.reach) {
        for (std::int64_t i = begin; i < end; ++i) count += inside.holds(x[i], y[i], z[i]);
      }
      counts[own.row * box_count + box] = count;
    }
  }
};

/// Item: an element of `counts`. Lists those points, while their box has room.
struct ListPointsInBoxes : Regions {
  /// Both are [batches, chunks, boxes]. The second holds the running sums over chunks.
  const std::int32_t* counts;
  const std::int64_t* totals;
  /// [batches * boxes, room]
  RowArray<std::int32_t> lists;

  PUMICE_HD void operator()(std::int64_t item) const {
    if (counts[item] == 0) return;
    const std::int64_t box = item % box_count;
    const auto [batch, begin, end] = points[item / box_count];
    const Region inside = region(batch, box);
    std::int64_t place = totals[item] - counts[item];
    const std::int64_t last = lesser(totals[item], lists.stride);
    for (std::int64_t i = begin; i < end && place < last; ++i) {
      if (inside.holds(along(batch, 0)[i], along(batch, 1)[i], along(batch, 2)[i]) == 0) continue;
      lists[batch * box_count + box][place++] = static_cast<std::int32_t>(i);
    }
  }
};

/// Item: a span of the columns of one of a box's samples: a position, and then features.
struct CopyPointsInBoxes : Regions {
  /// [batches * boxes]: the number of points in each.
  const std::int64_t* totals;
  RowArray<const std::int32_t> lists;
  RowArray<const float> features;
  Spans columns;
  float* out;

  PUMICE_HD void operator()(std::int64_t item) const {
    const auto [sample, begin, end] = columns[item];
    const std::int64_t box = sample / lists.stride;
    float* target = out + sample * columns.length;
    if (totals[box] == 0) {
      for (std::int64_t c = begin; c < end; ++c) target[c] = 0;
      return;
    }
    const std::int64_t batch = box / box_count;
    const std::int32_t point = lists[box][(sample - box * lists.stride) % totals[box]];
    std::int64_t c = begin;
    for (; c < end && c < 3; ++c) target[c] = along(batch, static_cast<int>(c))[point];
    const float* own = features[batch * points.length + point];
    for (; c < end; ++c) target[c] = own[c - 3];
  }
};

}  // namespace pumice::detail
